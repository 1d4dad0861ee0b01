"""The release's version and commit, from git."""

import shutil
from pathlib import Path

from gpuship.records.text import check_version
from gpuship.work import process


def release_version(folder: Path, given: str | None) -> str:
    if given is not None:
        return check_version(given)
    if tag := _git(folder, "describe", "--tags", "--exact-match"):
        return check_version(tag[1:] if tag[0] == "v" and tag[1:2].isdigit() else tag)
    return f"0.0.0-dev.{(source_commit(folder) or '0000000')[:7]}"


def source_commit(folder: Path) -> str | None:
    return _git(folder, "rev-parse", "--verify", "HEAD")


def _git(folder: Path, *arguments: str) -> str | None:
    if not shutil.which("git"):
        return None
    result = process.run(["git", *arguments], cwd=folder)
    return result.output.split()[-1] if result.status == 0 else None
