"""Each entry's files, what it needs of the others, and when it was last used."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpuship.upkeep.entries import Entry

FileId = tuple[int, int]  # a device and an inode, which all of a file's hard links share


@dataclass
class Measured:
    entry: Entry
    last_used: float = 0  # by itself, or through what needs it
    sizes: dict[FileId, int] = field(default_factory=dict)
    needs: set[Path] = field(default_factory=set)  # folders of other entries


def measure(home: Path, entries: Sequence[Entry]) -> list[Measured]:
    measured = [_measure(home, entry) for entry in entries]
    owners = {path: each for each in measured for path in each.entry.paths}

    def pass_on(user: Measured) -> None:
        for needed in filter(None, map(owners.get, user.needs)):
            if needed.last_used < user.last_used:
                needed.last_used = user.last_used
                pass_on(needed)

    for each in measured:
        pass_on(each)
    return measured


def _measure(home: Path, entry: Entry) -> Measured:
    measured = Measured(entry)
    for top in entry.paths:
        for path, status in _walk(str(top)):
            measured.sizes[status.st_dev, status.st_ino] = _size(status)
            if stat.S_ISLNK(status.st_mode):
                measured.needs |= _linked_folder(path, top.parent)
        packages = (top / "conda-meta").glob("*.json")
        measured.needs |= {home / "packages" / record.stem for record in packages}
        measured.last_used = max(measured.last_used, _modified(top), _modified(top / ".lock"))
    measured.needs -= set(entry.paths)
    return measured


def _walk(path: str) -> Iterator[tuple[str, os.stat_result]]:
    """A running gpuship may remove a file meanwhile."""
    with suppress(FileNotFoundError):
        status = os.lstat(path)
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            for inner in list(os.scandir(path)):
                yield from _walk(inner.path)


def _size(status: os.stat_result) -> int:
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _linked_folder(link: str, shelf: Path) -> set[Path]:
    """The folder on the same shelf that a link leads into. The cache may have had another name when it was made."""
    with suppress(OSError, ValueError, IndexError):
        steps = Path(link).readlink().parts
        return {shelf / steps[len(steps) - steps[::-1].index(shelf.name)]}
    return set()


def _modified(path: Path) -> float:
    try:
        return path.lstat().st_mtime
    except OSError:
        return 0
