"""One install at a time in a folder. The lock is a file in it, so all users, containers and machines share it."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gpuship import events
from gpuship.errors import InstallError
from gpuship.host.native import native
from gpuship.installer.places import LOCK, is_file, status_of

_POLL_SECONDS = 0.05
_REFUSALS_BEFORE_GIVING_UP = 3  # Windows refuses a file for a moment while it is being deleted
_FOR_ALL_USERS = 0o666
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def folder_lock(folder: Path) -> Iterator[OSError | None]:
    """Makes the folder, and removes it again if it stays empty. Yields why it cannot be written, or None."""
    is_new = not folder.exists()
    held = _take(folder)
    if isinstance(held, OSError):
        yield held
        return
    try:
        yield None
    finally:
        _release(held, folder / LOCK)
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _take(folder: Path) -> BinaryIO | OSError:
    path = folder / LOCK
    refusals = 0
    has_waited = False
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            file = _open(path)
        except (FileNotFoundError, FileExistsError):  # another install came or went just now
            continue
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise
            refusals += 1
            if refusals == _REFUSALS_BEFORE_GIVING_UP:
                return error
            time.sleep(_POLL_SECONDS)
            continue
        refusals = 0
        while not _try_lock(file, folder):
            if not has_waited:
                events.note(f"Waiting for another install into {folder}.")
            has_waited = True
            time.sleep(_POLL_SECONDS)
        if _is_at(file, path):  # or its last holder has removed it
            return file
        file.close()


def _open(path: Path) -> BinaryIO:
    status = status_of(path)
    if status is None:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, _FOR_ALL_USERS)
        with suppress(OSError):  # not every file system has modes
            path.chmod(_FOR_ALL_USERS)
        return os.fdopen(descriptor, "rb")
    if not is_file(path) and status_of(path):
        raise InstallError(f"{path} is not a plain file, and gpuship needs its name for a lock.", "Move it away.")
    try:
        return os.fdopen(os.open(path, os.O_RDWR | native.OPEN_NO_LINK), "rb")
    except PermissionError:  # only NFS needs more than this
        return os.fdopen(os.open(path, os.O_RDONLY | native.OPEN_NO_LINK), "rb")


def _try_lock(file: BinaryIO, folder: Path) -> bool:
    try:
        return native.try_lock(file)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        events.warn(f"The file system of {folder} has no locks. Run only one install at a time.")
        return True


def _is_at(file: BinaryIO, path: Path) -> bool:
    status = status_of(path)
    return status is not None and os.path.samestat(status, os.fstat(file.fileno()))


def _release(file: BinaryIO, path: Path) -> None:
    with file:
        if _remove(path):
            return
    _remove(path)  # Windows removes only a file that nobody has open


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    return True
