"""An installed folder's receipt, which tells the product's files from the user's."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gpuship.archives.members import file_mode
from gpuship.errors import InputError, NewerFormatError
from gpuship.host.files import replacing, sha256_file
from gpuship.installer.ownership import adopt
from gpuship.installer.places import RECEIPT, entries, is_file, is_inside, parents_of, status_of
from gpuship.records import codec

FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    """Users' folders keep these for ever: add keys, never change them."""

    format: int
    name: str
    version: str
    target: str
    packs: tuple[str, ...]
    request: str = ""  # the digest of all that the choice depended on
    reason: str = ""
    fell_back: bool = False
    files: tuple[str, ...] = ()
    contents: Mapping[str, str] = field(default_factory=dict)  # of each file; the first installers wrote none
    folders: tuple[str, ...] | None = None  # those that the installer made
    volumes: tuple[str, ...] = ()  # names that a volume took, so that the product's files are beside them


def read_receipt(path: Path) -> Receipt | None:
    if not is_file(path):
        return None
    try:
        receipt = codec.loads(Receipt, path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is damaged, so gpuship cannot tell your files from its own: {error}.",
            "Install into a new folder, and move your files there.",
        ) from error
    if receipt.format > FORMAT:
        raise NewerFormatError(f"{path.parent} was installed by a newer gpuship.", "Upgrade gpuship.")
    return receipt


def write_receipt(path: Path, receipt: Receipt, folder: Path) -> None:
    """Whoever may read the product may read it."""
    with replacing(path) as temporary:
        temporary.write_bytes(codec.dumps(receipt))
        temporary.chmod(file_mode(executable=False))
        adopt(folder.stat(), temporary)


def rewrite_receipt(folder: Path, receipt: Receipt) -> None:
    """For the same files. It keeps its time, by which an edit shows where it has no `contents`."""
    path = folder / RECEIPT
    written = path.stat().st_mtime_ns
    write_receipt(path, receipt, folder)
    os.utime(path, ns=(written, written))


def content_of(path: Path) -> str | None:
    """A file's digest or a link's text. None for anything else."""
    status = status_of(path)
    if status and stat.S_ISLNK(status.st_mode):
        return f"link to {os.readlink(path)}"  # noqa: PTH115 (a Path would tidy the text)
    if status and stat.S_ISREG(status.st_mode):
        return sha256_file(path)
    return None


def contents_in(folder: Path) -> dict[str, str]:
    found = {name: content_of(path) for name, path in entries(folder)}
    return {name: content for name, content in found.items() if content}


class Installation:
    """What a receipt lists, against what is there now. A file is read once, unless it changes."""

    def __init__(self, folder: Path, receipt: Receipt) -> None:
        self.receipt = receipt
        self.files = frozenset(receipt.files)
        self.own_folders = _own_folders(receipt)
        self._written = (folder / RECEIPT).stat().st_mtime_ns
        self._read: dict[tuple[str, int, int, int], str | None] = {}

    def is_whole(self, folder: Path) -> bool:
        if not self.receipt.contents:
            return all(os.path.lexists(folder / name) for name in self.files)
        return not self.has_changes(folder)

    def has_changes(self, folder: Path) -> bool:
        return not all(self.is_unchanged(folder, name) for name in self.files)

    def read_all(self, folder: Path) -> None:
        for name in self.files:
            if is_inside(folder, name) and status_of(folder / name):
                self.content(folder, name)

    def is_unchanged(self, folder: Path, name: str) -> bool:
        """Whether this is the product's file, as it was installed."""
        status = status_of(folder / name)
        if status is None or name not in self.files:
            return False
        if not self.receipt.contents:
            is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
            return is_plain and status.st_mtime_ns <= self._written
        content = self.content(folder, name)
        return content is not None and content == self.receipt.contents.get(name)

    def content(self, folder: Path, name: str) -> str | None:
        status = (folder / name).lstat()
        key = (name, status.st_ino, status.st_size, status.st_mtime_ns)
        if key not in self._read:
            self._read[key] = content_of(folder / name)
        return self._read[key]


def _own_folders(receipt: Receipt) -> set[str]:
    if receipt.folders is None:
        return {parent for name in receipt.files for parent in parents_of(name)}
    return set(receipt.folders)


def installation_in(folder: Path) -> Installation | None:
    receipt = read_receipt(folder / RECEIPT)
    if receipt is None:
        return None
    return Installation(folder, receipt)
