"""Moves a staged version into its folder, by renames alone. Nothing of the user's is written, copied or removed.

Each step looks at what is there, so moves that were cut off can be run again. Those that fail are undone.
"""

import errno
import stat
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from gpuship.archives.members import file_mode
from gpuship.errors import InstallError
from gpuship.installer.ownership import adopt
from gpuship.installer.places import RECEIPT, entries, free_name, is_file, is_folder, is_inside, shown, status_of
from gpuship.installer.receipt import Installation, Receipt
from gpuship.installer.volumes import Volumes
from gpuship.installer.work import Work

_SHIPPED_MODES = (file_mode(executable=False), file_mode(executable=True))


class Moves:
    def __init__(self, work: Work, before: Installation | None, after: Receipt, say: Callable[[str], None]) -> None:
        self._work = work
        self._folder = work.folder
        self._before = before
        self._after = after
        self._say = say
        self._staged = dict(entries(work.staged))
        self._shipped = {*self._staged, *after.files}
        self._volumes = Volumes(work.folder)
        self._undoing: list[Callable[[], object]] = []

    def make(self) -> None:
        if self._before:
            self._remove_dropped_files(self._before)
            self._remove_dropped_folders(self._before)
        for name, staged in self._staged.items():
            if self._volumes.holding(name):  # mounted since it was staged
                raise OSError(errno.EBUSY, "a volume is mounted there", name)
            if is_folder(staged):
                self._place_folder(name)
            else:
                self._place_file(name, staged)
        self._work.receipt.replace(self._folder / RECEIPT)

    def undo(self) -> None:
        while self._undoing:
            self._undoing.pop()()

    def _remove_dropped_files(self, before: Installation) -> None:
        """One that the user has changed stays, as theirs."""
        for name in sorted(before.files.difference(self._after.files)):
            if self._may_touch(name) and before.is_unchanged(self._folder, name):
                self._discard(name)

    def _remove_dropped_folders(self, before: Installation) -> None:
        for name in sorted(before.own_folders.difference(self._after.folders or ()), reverse=True):
            path = self._folder / name
            if self._may_touch(name) and is_folder(path):
                self._undoing.append(partial(path.mkdir, stat.S_IMODE(path.stat().st_mode), exist_ok=True))
                with suppress(OSError):  # it holds something of the user's
                    path.rmdir()

    def _may_touch(self, name: str) -> bool:
        return is_inside(self._folder, name) and not self._volumes.holding(name)

    def _place_folder(self, name: str) -> None:
        path = self._folder / name
        if is_folder(path):
            return
        self._step_aside(name)
        self._undoing.append(partial(_remove_if_empty, path))
        path.mkdir()
        adopt(self._folder.stat(), path)

    def _place_file(self, name: str, staged: Path) -> None:
        path = self._folder / name
        if self._is_the_products(name):
            if self._is_current(name, staged):
                return
            _keep_users_mode(path, staged)
            self._discard(name)
        else:
            self._step_aside(name)
        self._rename(staged, path)

    def _is_the_products(self, name: str) -> bool:
        """Either version's."""
        if not self._before or name not in self._before.files or not status_of(self._folder / name):
            return False
        return self._before.is_unchanged(self._folder, name) or self._has_new_content(name)

    def _has_new_content(self, name: str) -> bool:
        assert self._before
        return self._before.content(self._folder, name) == self._after.contents[name]

    def _is_current(self, name: str, staged: Path) -> bool:
        return self._has_new_content(name) and _is_executable(self._folder / name) == _is_executable(staged)

    def _step_aside(self, name: str) -> None:
        """It says so first, since the run that finishes a killed one would not know."""
        if not status_of(self._folder / name):
            return
        kept = free_name(self._folder, name, "yours", taken=self._shipped)
        if self._before and name in self._before.files:
            self._say(f"{shown(name)} was changed since it was installed. The changed one becomes {shown(kept)}.")
        else:
            self._say(f"Version {self._after.version} ships {shown(name)}, so yours becomes {shown(kept)}.")
        try:
            self._rename(self._folder / name, self._folder / kept)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            message = f"This file system cannot rename the folder {shown(name)}, as in a container's image."
            raise InstallError(message, "Nothing was changed. Move it away with `mv`, and run this again.") from error

    def _discard(self, name: str) -> None:
        self._rename(self._folder / name, self._work.path / uuid.uuid4().hex)

    def _rename(self, old: Path, new: Path) -> None:
        self._undoing.append(partial(_rename_back, old, new))  # first, since Ctrl-C can come between the two
        old.rename(new)


def _rename_back(old: Path, new: Path) -> None:
    if not status_of(old):
        new.rename(old)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _is_executable(path: Path) -> bool:
    return bool(path.lstat().st_mode & stat.S_IXUSR)


def _keep_users_mode(old: Path, new: Path) -> None:
    """Such as 600 on a file of settings."""
    mode = stat.S_IMODE(old.lstat().st_mode) & 0o777
    if mode not in _SHIPPED_MODES and is_file(old) and is_file(new) and _is_executable(old) == _is_executable(new):
        new.chmod(mode)
