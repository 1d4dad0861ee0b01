"""The release's version and commit, from git."""

import re
import shutil
from pathlib import Path

from gpuship.records.text import check_version
from gpuship.work import process

_NO_COMMIT = "0000000"
_SHORT_HASH = 7


def release_version(folder: Path, given: str | None) -> str:
    if given is not None:
        return check_version(given)
    if tag := _git(folder, "describe", "--tags", "--exact-match"):
        return check_version(re.sub(r"^v(?=\d)", "", tag))
    commit = source_commit(folder) or _NO_COMMIT
    return f"0.0.0-dev.{commit[:_SHORT_HASH]}"


def source_commit(folder: Path) -> str | None:
    return _git(folder, "rev-parse", "--verify", "HEAD")


def _git(folder: Path, *arguments: str) -> str | None:
    if not shutil.which("git"):
        return None
    result = process.run(["git", *arguments], cwd=folder)
    if result.status != 0:
        return None
    return result.output.split()[-1]  # after any warnings
