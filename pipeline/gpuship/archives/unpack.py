"""Unpacks archives without ever writing outside the folder."""

import os
import shutil
from pathlib import Path

from gpuship.archives.members import COPY_BUFFER, Member, MemberKind, file_mode, members, points_outside
from gpuship.errors import ArchiveError


def unpack(archive: Path, folder: Path) -> None:
    """Adds to what `folder` holds."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _unpack(archive, folder.resolve())
    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        name = error.filename2 or error.filename
        raise ArchiveError(
            f"{archive} has {name} both as a folder and as a file or link.", "Do not trust it."
        ) from error


def _unpack(archive: Path, root: Path) -> None:
    links = []
    with members(archive) as listing:
        for member in listing:
            if member.kind == MemberKind.LINK:
                links.append(member)
            else:
                _write(archive, member, root)
    # Links come last, so that no file is written through one.
    for link in links:
        _place(archive, link.path, root).symlink_to(link.link)
    for link in links:
        if not Path(os.path.realpath(root / link.path)).is_relative_to(root):
            (root / link.path).unlink()
            raise points_outside(archive, link.path)


def _write(archive: Path, member: Member, root: Path) -> None:
    path = _place(archive, member.path, root)
    if member.kind == MemberKind.FOLDER:
        path.mkdir(exist_ok=True)
    elif member.kind == MemberKind.HARDLINK:
        shutil.copy(_inside(archive, member.link, root), path)
    else:
        assert member.content is not None
        with path.open("wb") as file:
            shutil.copyfileobj(member.content, file, COPY_BUFFER)
        path.chmod(file_mode(executable=member.executable))


def _place(archive: Path, name: str, root: Path) -> Path:
    """Makes the folder for a member, and clears its place."""
    path = root / name
    if path != root:
        _inside(archive, os.path.dirname(name), root).mkdir(parents=True, exist_ok=True)  # noqa: PTH120
    if path.is_symlink() or path.is_file():
        path.unlink()
    return path


def _inside(archive: Path, name: str, root: Path) -> Path:
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise points_outside(archive, name)
    return path
