"""An installed folder: opening it, and taking it from one version to the next."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from gpuship import events
from gpuship.archives.unpack import unpack_together
from gpuship.errors import GpushipError, InputError, InstallError
from gpuship.installer.lock import folder_lock
from gpuship.installer.moves import Moves
from gpuship.installer.origin import Origin
from gpuship.installer.places import is_folder, is_reserved, shown
from gpuship.installer.receipt import Installation, Receipt, contents_in, installation_in, read_receipt, rewrite_receipt
from gpuship.installer.staging import stage
from gpuship.installer.stand_in import orphans_beside, remove_stand_in, standing_in
from gpuship.installer.volumes import Volumes
from gpuship.installer.work import Work, left_work, new_work
from gpuship.records.target import Pack

_ON_A_NEW_DISK = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


class Folder:
    def __init__(self, path: Path, why_read_only: OSError | None) -> None:
        self.path = path
        self.notes: list[str] = []
        self.changed = False
        self._why_read_only = why_read_only
        self._installation = installation_in(path)

    @property
    def receipt(self) -> Receipt | None:
        return self._installation.receipt if self._installation else None

    def is_whole(self) -> bool:
        if self._installation is None:
            return False
        volumes = Volumes(self.path)
        are_still_mounted = all(map(volumes.touch, self._installation.receipt.volumes))
        return are_still_mounted and self._installation.is_whole(self.path)

    def relabel(self, receipt: Receipt) -> None:
        """For a version or a choice that has the packs that are installed."""
        before = self.receipt
        assert before
        receipt = replace(
            receipt, files=before.files, contents=before.contents, folders=before.folders, volumes=before.volumes
        )
        is_other_version = receipt.version != before.version
        if is_other_version:
            self._need_to_write()
            self.changed = True
        if receipt != before and not self._why_read_only:
            rewrite_receipt(self.path, receipt)

    def update(self, receipt: Receipt, origin: Origin, packs: Sequence[Pack]) -> None:
        self._need_to_write()
        work = new_work(self.path)
        try:
            files = [origin.fetch(pack, work.downloads) for pack in packs]
            self._learn_contents(origin, work)
            stage(work, files, receipt, self._installation, self._say)
            self._move_in(work, is_fresh=True)
        finally:
            work.remove()

    def recover(self) -> None:
        """Finishes what a killed install had begun to move, and clears away the rest."""
        for work in left_work(self.path):
            remove_stand_in(work)
            if work.is_unfinished:
                self._move_in(work, is_fresh=False)
            work.remove()
        if not self.receipt:
            for orphan in orphans_beside(self.path):
                events.warn(f"{orphan} is a folder as it was when its install was killed. Remove it if you like.")

    def refuse_if_foreign(self) -> None:
        if self.receipt:
            return
        volumes = Volumes(self.path)
        for name in sorted(path.name for path in self.path.iterdir()):
            if not (is_reserved(name) or name in _ON_A_NEW_DISK or volumes.touch(name)):
                message = f"{self.path} holds {shown(name)}, and gpuship did not make it."
                raise InputError(message, "Choose a new or empty folder.")

    def _learn_contents(self, origin: Origin, work: Work) -> None:
        """Without them, a file that is younger than the receipt counts as the user's. But copying makes it so too."""
        before = self._installation
        if before is None or before.receipt.contents or not before.has_changes(self.path):
            return
        with suppress(GpushipError):  # the store may have dropped that version
            by_digest = {pack.sha256: pack for pack in origin.manifest(before.receipt.version, None).files}
            if by_digest.keys() >= set(before.receipt.packs):
                files = [origin.fetch(by_digest[digest], work.downloads) for digest in before.receipt.packs]
                unpack_together(files, work.previous)
                self._installation = Installation(
                    self.path, replace(before.receipt, contents=contents_in(work.previous))
                )

    def _move_in(self, work: Work, *, is_fresh: bool) -> None:
        """Only a fresh update can be undone to its start, and so given up."""
        after = read_receipt(work.receipt)
        assert after
        shipped: set[str] = set()
        if self._installation:
            self._installation.read_all(self.path)  # now, so that the moves are quick
            shipped = self._installation.own_folders | self._installation.files
        with standing_in(work, shipped) as meanwhile:
            moves = Moves(meanwhile, self._installation, after, self._say)
            try:
                moves.make()
            except BaseException:
                if meanwhile.is_unfinished:
                    _undo(moves, self.path)
                    if is_fresh:
                        meanwhile.receipt.unlink()
                raise
        self._installation = installation_in(self.path)
        self.changed = True

    def _say(self, note: str) -> None:
        self.notes.append(note)
        events.warn(note)

    def _need_to_write(self) -> None:
        if error := self._why_read_only:
            raise OSError(error.errno, error.strerror, str(self.path))


@contextmanager
def opened(path: Path) -> Iterator[Folder]:
    """Locked, unless it cannot be written."""
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path} is a file, and gpuship did not make it.", "Choose a new or empty folder.")
    _recover_from_first_installers(path)
    with folder_lock(path) as why_read_only:
        folder = Folder(path, why_read_only)
        if not why_read_only:
            folder.recover()
        folder.refuse_if_foreign()
        yield folder


def _undo(moves: Moves, path: Path) -> None:
    try:
        moves.undo()
    except OSError as error:
        raise InstallError(
            f"The update of {path} failed, and could not be undone: {error}.", "Run this again, which finishes it."
        ) from error


def _recover_from_first_installers(path: Path) -> None:
    """They moved the old folder away and then the new one in, and could be killed between the two."""
    old = path.parent / f".{path.name}.gpuship-old"
    if not path.exists() and os.path.lexists(old) and is_folder(old):
        old.rename(path)
