"""Gives what an install makes the owner and the permissions of its folder, whoever runs it, with whatever umask."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from gpuship.host.native import native
from gpuship.installer.places import is_folder

_FOR_OTHERS_TO_WRITE = stat.S_IWGRP | stat.S_IWOTH


def adopt(folder: os.stat_result, path: Path) -> None:
    """Only root can give a file away, and not every file system has modes."""
    status = path.lstat()
    if status.st_uid != folder.st_uid:
        with suppress(OSError):
            native.copy_owner(folder, path)
    if is_folder(path):
        with suppress(OSError):
            path.chmod(stat.S_IMODE(status.st_mode) | _passed_on(folder.st_mode))


def _passed_on(mode: int) -> int:
    permissions = mode & 0o777
    if mode & stat.S_ISVTX:  # such as /tmp, where others may add files and not replace them
        return permissions & ~_FOR_OTHERS_TO_WRITE
    return permissions
