"""Reads the members of a tar or zip archive, and refuses unsafe names and archives past the limits."""

import gzip
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from gpuship.errors import ArchiveError

MAX_BYTES = 64 << 30
MAX_MEMBERS = 250_000
MAX_PATH_DEPTH = 100
_MAX_LINK = 4096
_CORRUPT = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
_UNREADABLE = (NotImplementedError, RuntimeError, UnicodeDecodeError)  # such as an encrypted zip


@dataclass(frozen=True)
class Member:
    path: str
    kind: str  # "file", "folder", "link", "hardlink"
    executable: bool = False
    link: str = ""
    content: IO[bytes] | None = None  # readable until the next member


class Allowance:
    """What may still be unpacked. Nested archives share one."""

    def __init__(self) -> None:
        self._bytes, self._members = MAX_BYTES, MAX_MEMBERS

    def take(self, archive: Path, members: int, size: int) -> None:
        self._bytes -= size
        self._members -= members
        if self._bytes < 0 or self._members < 0:
            raise ArchiveError(
                f"{archive} is past the limit of {MAX_BYTES >> 30} GiB unpacked or {MAX_MEMBERS} members.",
                "Split it into smaller archives.",
            )


def is_zip(archive: Path) -> bool:
    with archive.open("rb") as file:
        return file.read(2) == b"PK"


@contextmanager
def members(archive: Path, allowance: Allowance | None = None) -> Iterator[Iterator[Member]]:
    """Damage that shows while the block reads a member is reported as the archive's too."""
    read = _zip_members if is_zip(archive) else _tar_members
    try:
        yield read(archive, allowance or Allowance())
    except (*_CORRUPT, *_UNREADABLE, OSError) as error:
        # bz2 reports damage as an OSError with no number.
        if isinstance(error, OSError) and error.errno:
            raise
        cause = str(error).splitlines()[0].rstrip(":") if str(error) else "it ends early"
        raise ArchiveError(f"{archive} is not a sound tar or zip archive: {cause}.", "Fetch it again.") from error


def _zip_members(archive: Path, allowance: Allowance) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as opened:
        allowance.take(archive, len(opened.infolist()), sum(info.file_size for info in opened.infolist()))
        for info in opened.infolist():
            name = info.filename.replace("\\", "/")
            path, mode = _safe_path(archive, name), info.external_attr >> 16
            if info.header_offset < 0:
                raise zipfile.BadZipFile("a member starts before the file does")
            if name.endswith("/"):
                yield Member(path, "folder")
                continue
            with opened.open(info) as content:
                if stat.S_ISLNK(mode):
                    yield Member(path, "link", link=content.read(_MAX_LINK).decode())
                else:
                    yield Member(path, "file", bool(mode & 0o111), content=content)


def _tar_members(archive: Path, allowance: Allowance) -> Iterator[Member]:
    with tarfile.open(archive) as opened:
        for info in opened:
            allowance.take(archive, 1, info.size)
            path = _safe_path(archive, info.name)
            if info.isfile():
                yield Member(path, "file", bool(info.mode & 0o111), content=opened.extractfile(info))
            elif info.issym():
                yield Member(path, "link", link=info.linkname)
            elif info.islnk():
                yield Member(path, "hardlink", link=_safe_path(archive, info.linkname))
            elif info.isdir():
                yield Member(path, "folder")
        _read_to_end(opened)


def _read_to_end(opened: tarfile.TarFile) -> None:
    """tarfile takes a cut or damaged header for the end, and stops short of the compressed stream's checksum."""
    stream = opened.fileobj
    assert stream is not None
    stream.seek(opened.offset)
    padding = stream.read(1 << 20)
    if len(padding) < tarfile.BLOCKSIZE or any(padding[: tarfile.BLOCKSIZE]):
        raise tarfile.ReadError("its end is missing")


def _safe_path(archive: Path, name: str) -> str:
    path = PurePosixPath(name)
    windows_parts = name.replace("\\", "/").split("/")
    if name.startswith(("/", "\\")) or ".." in windows_parts or name[1:2] == ":" or "\0" in name:
        raise ArchiveError(f"{archive} has the member {name!r}, which points outside its folder.", "Do not trust it.")
    if len(path.parts) > MAX_PATH_DEPTH:
        raise ArchiveError(f"{archive} has folders nested more than {MAX_PATH_DEPTH} deep.", "Flatten it.")
    return str(path)
