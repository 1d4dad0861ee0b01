"""Tells whether a program is at work in an installed folder."""

import os
import time
from pathlib import Path

from gpuship.host.native import native
from gpuship.installer.places import entries, is_reserved

WATCH_SECONDS = 0.5


def is_in_use(folder: Path, *, has_users_files: bool) -> bool:
    """A program may close its files between uses, so the folder is also watched for a moment."""
    if has_users_files:
        before = _stamps(folder)
        time.sleep(WATCH_SECONDS)
        if _stamps(folder) != before:
            return True
    start = os.path.join(folder, "")  # noqa: PTH118 (a machine has many thousands of open files)
    return any(path.startswith(start) and not is_reserved(path[len(start) :]) for path in native.files_in_use())


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    statuses = {name: path.lstat() for name, path in [("", folder), *entries(folder)] if not is_reserved(name)}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}
