"""Unpacks archives without ever writing outside the folder."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePath

from gpuship.archives.members import (
    COPY_BUFFER,
    MAX_PATH_DEPTH,
    Member,
    MemberKind,
    file_mode,
    members,
    nested_too_deep,
    points_outside,
)
from gpuship.errors import ArchiveError

_MOST_LINKS = 64  # in one path; no system follows more


def unpack(archive: Path, folder: Path) -> None:
    """Adds to what `folder` holds."""
    unpack_together([archive], folder)


def unpack_together(archives: Sequence[Path], folder: Path) -> None:
    """Links are judged at the end, since a later one can change where an earlier one leads."""
    folder.mkdir(parents=True, exist_ok=True)
    root = folder.resolve()
    unpackers = [_Unpacker(archive, root) for archive in archives]
    for unpacker in unpackers:
        unpacker.unpack()
    for unpacker in unpackers:
        unpacker.check_links()


class _Unpacker:
    def __init__(self, archive: Path, root: Path) -> None:
        self._archive = archive
        self._root = root
        self._links: list[Path] = []

    def unpack(self) -> None:
        try:
            self._write_all()
        except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            name = error.filename2 or error.filename
            raise ArchiveError(
                f"{self._archive} has {name} both as a folder and as a file or link.", "Do not trust it."
            ) from error

    def check_links(self) -> None:
        for link in self._links:
            try:
                self._follow(link.relative_to(self._root).as_posix())
            except ArchiveError:
                link.unlink()
                raise

    def _write_all(self) -> None:
        links = []
        with members(self._archive) as listing:
            for member in listing:
                if member.kind == MemberKind.LINK:
                    links.append(member)
                else:
                    self._write_member(member)
        for link in links:
            self._write_link(link)

    def _write_member(self, member: Member) -> None:
        path = self._place(member.path)
        if member.kind == MemberKind.FOLDER:
            path.mkdir(exist_ok=True)
        elif member.kind == MemberKind.HARDLINK:
            shutil.copy(self._original(member), path)
        else:
            _write(member, path)

    def _write_link(self, link: Member) -> None:
        if not link.link or "\0" in link.link:
            raise self._leads_nowhere(link.path)
        path = self._place(link.path)
        path.symlink_to(link.link)
        self._links.append(path)

    def _original(self, hard_link: Member) -> Path:
        path = self._follow(hard_link.link)
        if path is None or not path.is_file():
            raise self._leads_nowhere(hard_link.path)
        return path

    def _place(self, name: str) -> Path:
        """Makes the folder for a member, and clears its place."""
        folder = self._follow(PurePath(name).parent.as_posix())
        if folder is None:
            raise self._leads_nowhere(name)
        if len(folder.parts) - len(self._root.parts) > MAX_PATH_DEPTH:
            raise nested_too_deep(self._archive)
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / PurePath(name).name
        if path.is_symlink() or path.is_file():
            path.unlink()
        return path

    def _follow(self, name: str) -> Path | None:
        """The path with no link in it, or None for a circle of links. No step of the way may be outside.

        `realpath` will not do: at a circle, or at a very long path, it leaves the remaining links as they are.
        """
        here = self._root
        steps = list(PurePath(name).parts)
        links_left = _MOST_LINKS
        while steps:
            step = steps.pop(0)
            if PurePath(step).anchor or (step == ".." and here == self._root):
                raise points_outside(self._archive, name)
            if step == "..":
                here = here.parent
            elif not os.path.islink(here / step):  # noqa: PTH114 (Path's raises for a name that is too long)
                here /= step
            elif links_left:
                links_left -= 1
                steps = [*(here / step).readlink().parts, *steps]
            else:
                return None
        return here

    def _leads_nowhere(self, name: str) -> ArchiveError:
        return ArchiveError(f"{self._archive} has the member {name!r}, which leads to no file.", "Do not trust it.")


def _write(member: Member, path: Path) -> None:
    assert member.content is not None
    with path.open("wb") as file:
        shutil.copyfileobj(member.content, file, COPY_BUFFER)
    path.chmod(file_mode(executable=member.executable))
