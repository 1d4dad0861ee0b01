"""Lets an update happen in one step, though it takes many renames.

A mirror of hard links takes the folder's place while the folder itself is updated beside it. Then the two swap back.
So the path always leads to a whole version, and the folder stays the one that shells and containers have open.

A program that makes and removes files, as a database does, would lose data between the two. So a folder that is in use
gets no stand-in.
"""

import errno
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gpuship.host.files import read_record, write_atomically
from gpuship.host.native import native
from gpuship.installer.activity import is_in_use
from gpuship.installer.places import entries, free_name, is_folder, is_reserved, parents_of, status_of
from gpuship.installer.work import STAND_IN_SUFFIX, Work
from gpuship.records import codec

_MOST_COPIED = 16 << 20
_TRIES_TO_REMOVE = 3  # a program may make a file in it meanwhile


@dataclass(frozen=True)
class _Mirrored:
    """By name, the inode in the folder itself."""

    files: Mapping[str, int]
    folders: Mapping[str, int]


@contextmanager
def standing_in(work: Work, shipped: Collection[str]) -> Iterator[Work]:
    """Yields the work as it is found meanwhile. Where no stand-in can be had, the folder stays where it is.

    `shipped` names the files and folders of the installed version.
    """
    try:
        if not (_make(work, shipped) and native.exchange_folders(work.folder, work.stand_in)):
            yield work
            return
        try:
            yield Work(work.stand_in, work.name)
        finally:
            if not native.exchange_folders(work.folder, work.stand_in):
                raise OSError(errno.EBUSY, "it could not be moved back", str(work.stand_in))
    finally:
        remove_stand_in(work)


def remove_stand_in(work: Work) -> None:
    """After a kill the two may not have swapped back. Either does as the folder, so the one in its place stays."""
    for _ in range(_TRIES_TO_REMOVE):
        with suppress(OSError):
            if is_folder(work.stand_in):
                _dismantle(work)
            work.mirrored.unlink(missing_ok=True)
            return


def orphans_beside(folder: Path) -> list[Path]:
    """Those of installs that were killed, and whose folders were then removed."""
    found = []
    for path in folder.parent.glob(f".gpuship-*{STAND_IN_SUFFIX}"):
        holders = {work.parent for work in folder.parent.glob(f"*/{path.name.removesuffix(STAND_IN_SUFFIX)}")}
        if holders <= {path}:
            found.append(path)
    return found


def _make(work: Work, shipped: Collection[str]) -> bool:
    try:
        if not _is_possible(work.folder):
            return False
        names = (name for name, _ in entries(work.folder) if not is_reserved(name))
        if is_in_use(work.folder, has_users_files=any(name not in shipped for name in names)):
            return False
        _mirror(work)
    except OSError:  # such as a parent that cannot be written, or another user's file
        return False
    return True


def _is_possible(folder: Path) -> bool:
    mounts = native.mounts()
    has_mounts = any(point.is_relative_to(folder) for point in mounts)
    if has_mounts or not native.CAN_EXCHANGE_FOLDERS or os.path.ismount(folder):
        return False
    holder = next((parent for parent in folder.parents if parent in mounts), None)
    if holder and mounts[holder] == "overlay":  # a container's, which copies a file of the image to link to it
        return sum(path.lstat().st_size for name, path in entries(folder) if not is_reserved(name)) <= _MOST_COPIED
    return True


def _mirror(work: Work) -> None:
    work.stand_in.mkdir(stat.S_IRWXU)
    files = {}
    folders = {}
    for name, path in entries(work.folder):
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            (work.stand_in / name).mkdir()
            folders[name] = status.st_ino
        else:
            os.link(path, work.stand_in / name, follow_symlinks=False)
            files[name] = (work.stand_in / name).lstat().st_ino
    write_atomically(work.mirrored, codec.dumps(_Mirrored(files, folders)))
    os.link(work.mirrored, Work(work.stand_in, work.name).mirrored)
    for name in reversed(["", *folders]):
        _copy_attributes(work.folder / name, work.stand_in / name)


def _copy_attributes(original: Path, copy: Path) -> None:
    native.copy_owner(original.stat(), copy)
    shutil.copystat(original, copy)


def _dismantle(work: Work) -> None:
    """What programs wrote there while it stood in is moved to the folder. Without a list, it never stood in."""
    mirrored = None
    if status_of(work.mirrored):
        mirrored = read_record(_Mirrored, work.mirrored)
    rescue = _Rescue(work, mirrored) if mirrored else None
    _open_up(work.stand_in)
    folders = [work.stand_in]
    for name, path in entries(work.stand_in):
        if rescue and rescue.is_new(name, path):
            rescue.take(name, path)
        elif not is_folder(path):
            path.unlink()
        if is_folder(path):
            _open_up(path)
            folders.append(path)
    for folder in reversed(folders):
        folder.rmdir()


def _open_up(folder: Path) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(stat.S_IRWXU)


class _Rescue:
    def __init__(self, work: Work, mirrored: _Mirrored) -> None:
        self._work = work
        self._files = mirrored.files
        self._inodes = {*mirrored.files.values(), *mirrored.folders.values()}
        self._folders = mirrored.folders

    def is_new(self, name: str, path: Path) -> bool:
        """A folder that holds anything follows what it holds."""
        if is_reserved(name) or path.lstat().st_ino in self._inodes:
            return False
        if is_folder(path):
            is_known = name in self._folders or is_folder(self._work.staged / name)
            return not is_known and not any(path.iterdir())
        return True

    def take(self, name: str, path: Path) -> None:
        folder = self._work.folder
        if is_folder(path):
            self._make_folders([*parents_of(name), name])
            return
        if not self._make_folders(parents_of(name)):
            name = path.name
        there = status_of(folder / name)
        was_saved_over = there is not None and there.st_ino == self._files.get(name)
        if there and not was_saved_over:
            name = free_name(folder, name, "yours")
        path.replace(folder / name)

    def _make_folders(self, names: list[str]) -> bool:
        for name in names:
            path = self._work.folder / name
            if not status_of(path):
                path.mkdir()
                _copy_attributes(self._work.stand_in / name, path)
            elif not is_folder(path):
                return False
        return True
