"""Unpacks archives without ever writing outside the folder."""

import os
import shutil
from pathlib import Path

from gpuship.archives.members import Member, members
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
    with members(archive) as listing:
        links = [member for member in listing if not _write(archive, member, root)]
    # Links come last, so that no file is written through one.
    for link in links:
        _place(archive, link.path, root).symlink_to(link.link)
    for link in links:
        if not Path(os.path.realpath(root / link.path)).is_relative_to(root):
            (root / link.path).unlink()
            raise _outside(archive, link.path)


def _write(archive: Path, member: Member, root: Path) -> bool:
    if member.kind == "link":
        return False
    path = _place(archive, member.path, root)
    if member.kind == "folder":
        path.mkdir(exist_ok=True)
    elif member.content is None:
        shutil.copy(_inside(archive, member.link, root), path)
    else:
        with path.open("wb") as file:
            shutil.copyfileobj(member.content, file, 1 << 20)
        path.chmod(0o755 if member.executable else 0o644)
    return True


def _place(archive: Path, name: str, root: Path) -> Path:
    path = root / name
    if path != root:
        _inside(archive, os.path.dirname(name), root).mkdir(parents=True, exist_ok=True)  # noqa: PTH120
    if path.is_symlink() or path.is_file():
        path.unlink()
    return path


def _inside(archive: Path, name: str, root: Path) -> Path:
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise _outside(archive, name)
    return path


def _outside(archive: Path, name: str) -> ArchiveError:
    return ArchiveError(f"{archive} has the member {name!r}, which points outside its folder.", "Do not trust it.")
