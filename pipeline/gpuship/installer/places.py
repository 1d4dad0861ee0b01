"""The names in an installed folder. Nothing here follows a link, since a link may lead anywhere."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path, PurePath

from gpuship.host.native import native

RECEIPT = ".gpuship.json"
LOCK = ".gpuship.lock"
WORK_FOLDER = re.compile(r"\.gpuship-[0-9a-f]{12}")

_LONGEST_STEM = 230  # bytes; a name has room for 255
_SHORT_STEM = 50  # characters, of up to four bytes each


def is_reserved(name: str) -> bool:
    """Whether the name is one of the installer's own, or is in one."""
    top = name.partition("/")[0].lower()
    return top in (RECEIPT, LOCK) or bool(WORK_FOLDER.fullmatch(top))


def status_of(path: Path) -> os.stat_result | None:
    try:
        return path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(path: Path) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode) and not native.is_link(status)


def is_file(path: Path) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISREG(status.st_mode)


def parents_of(name: str) -> list[str]:
    """The outermost first."""
    steps = name.split("/")
    return ["/".join(steps[:count]) for count in range(1, len(steps))]


def is_inside(folder: Path, name: str) -> bool:
    """Whether only plain folders lead to the name."""
    path = PurePath(name)
    if path.anchor or ".." in path.parts or "\0" in name or not path.parts:
        return False
    return all(is_folder(folder / parent) for parent in reversed(path.parents))


def entries(folder: Path) -> Iterator[tuple[str, Path]]:
    """All that is under the folder, each folder before what it holds."""
    pending = [("", folder)]
    while pending:
        prefix, here = pending.pop()
        for path in sorted(here.iterdir()):
            name = prefix + path.name
            yield name, path
            if is_folder(path):
                pending.append((f"{name}/", path))


def free_name(folder: Path, name: str, suffix: str, taken: Collection[str] = ()) -> str:
    """`name.suffix`, with a number if that is in use."""
    parent, slash, stem = name.rpartition("/")
    if len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:_SHORT_STEM]
    first = f"{parent}{slash}{stem}.{suffix}"
    candidate = first
    number = 1
    while candidate in taken or status_of(folder / candidate):
        number += 1
        candidate = f"{first}-{number}"
    return candidate


def shown(name: str) -> str:
    """A name may hold what a terminal would obey."""
    if name.isprintable():
        return name
    return ascii(name)
