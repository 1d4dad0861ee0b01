"""Unpacks a version in the work folder, and writes the receipt that it is to have. The installed files stay."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gpuship.archives.unpack import unpack_together
from gpuship.errors import ArchiveError, InstallError
from gpuship.installer.ownership import adopt
from gpuship.installer.places import entries, free_name, is_folder, is_inside, is_reserved, shown
from gpuship.installer.receipt import Installation, Receipt, content_of, contents_in, write_receipt
from gpuship.installer.volumes import Volumes
from gpuship.installer.work import Work


class _Avoided(NamedTuple):
    names: tuple[str, ...]
    there_already: dict[str, str]  # the contents of the product's files that a volume has


def stage(
    work: Work, packs: Sequence[Path], receipt: Receipt, before: Installation | None, say: Callable[[str], None]
) -> None:
    unpack_together(packs, work.staged)
    for path in work.staged.iterdir():
        if is_reserved(path.name):
            raise ArchiveError(f"A pack has {shown(path.name)}, which is the installer's own name.")
    avoided = _avoid_volumes(work, before, say)
    contents = avoided.there_already | contents_in(work.staged)
    folders = [name for name, path in entries(work.staged) if is_folder(path) and not _is_users(work, before, name)]
    receipt = replace(receipt, files=tuple(sorted(contents)), contents=contents, folders=tuple(sorted(folders)))
    owner = work.folder.stat()
    for _, path in entries(work.path):
        adopt(owner, path)
    write_receipt(work.receipt, replace(receipt, volumes=avoided.names), work.folder)


def _is_users(work: Work, before: Installation | None, name: str) -> bool:
    """A folder that the user made stays theirs, though a version ships files in it."""
    if before and name in before.own_folders:
        return False
    return is_inside(work.folder, name) and is_folder(work.folder / name)


def _avoid_volumes(work: Work, before: Installation | None, say: Callable[[str], None]) -> _Avoided:
    """What would go onto a volume is staged beside it."""
    volumes = Volumes(work.folder)
    there_already = {}
    in_the_way = set()
    for name, path in list(entries(work.staged)):
        if is_folder(path):
            continue
        volume = volumes.holding(name)
        if volume is None:
            if volumes.are_under(name):
                in_the_way.add(name)
        elif (content := content_of(path)) and content == content_of(work.folder / name):
            there_already[name] = content
            path.unlink()
        elif before and before.is_unchanged(work.folder, name):
            raise InstallError(
                f"{shown(name)} needs an update, but {shown(volume)} is a mounted volume, which gpuship leaves alone.",
                "Nothing was changed. Unmount it, or remove that file from it.",
            )
        else:
            in_the_way.add(volume)
    for name in sorted(in_the_way):
        beside = free_name(work.staged, name, "shipped", taken=volumes.listed)
        (work.staged / name).rename(work.staged / beside)
        say(f"{shown(name)} holds a mounted volume, so what the product has under that name is in {shown(beside)}.")
    _drop_folders_on(volumes, work.staged)
    return _Avoided(tuple(sorted(in_the_way)), there_already)


def _drop_folders_on(volumes: Volumes, staged: Path) -> None:
    """They hold no files by now."""
    for name, path in reversed(list(entries(staged))):
        if volumes.holding(name):
            path.rmdir()
