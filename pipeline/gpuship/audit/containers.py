"""The archives, packages and compressed files that `check` looks into."""

import bz2
import gzip
import io
import lzma
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from gpuship.archives import members
from gpuship.archives.members import COPY_BUFFER, Allowance, Member, MemberKind
from gpuship.binaries import static
from gpuship.binaries.declared import DEBIAN_FOLDER
from gpuship.binaries.read import mapped
from gpuship.binaries.tree import Form

Members = Iterator[Member]
_Lister = Callable[[Path, str, Allowance], Members]

_ZIP_NAME = re.compile(r".*\.(whl|zip|conda)", re.IGNORECASE)
_TAR_NAME = re.compile(r".*\.(t[gx]z|tbz2?|tzst|tar(\.(gz|xz|lzma|bz2|zst|lz4))?)", re.IGNORECASE)
_PACKAGE_NAME = re.compile(r".*\.(jar|war|aar|apk|nupkg|vsix|egg|pex|pyz)", re.IGNORECASE)
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_TAR_MAGIC_OFFSET = 257


class Container(NamedTuple):
    form: Form
    lister: _Lister


def _zstd(file: IO[bytes]) -> Any:
    import zstandard

    return zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(file, read_across_frames=True)


def _lz4(file: IO[bytes]) -> Any:
    import lz4.frame

    return lz4.frame.open(file)


_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\x5d\0\0..\xff{8}": lzma.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": _zstd,  # pzstd starts with a frame that is skipped
    rb"\x04\x22\x4d\x18": _lz4,
}


def is_named_as_archive(name: str) -> bool:
    return bool(_ZIP_NAME.fullmatch(name) or _TAR_NAME.fullmatch(name))


def container_of(head: bytes, name: str) -> Container | None:
    if head.startswith(static.DEB_MAGIC):
        return Container(Form.PACKAGE, _deb_members)
    if _decompressor(head) or _is_tar(head):
        return Container(Form.TAR, _unwrapped_members)
    if head.startswith(_ZIP_MAGIC) or _ZIP_NAME.fullmatch(name):
        return _zip_container(name.lower())
    if _TAR_NAME.fullmatch(name):
        return Container(Form.TAR, members.tar_members)
    return None


def appended_container(path: Path, start: int) -> Container | None:
    """What follows a program that unpacks itself."""
    if zipfile.is_zipfile(path):
        return Container(Form.ZIP, members.zip_members)
    with path.open("rb") as file:
        file.seek(start)
        head = file.read(tarfile.BLOCKSIZE)
    if not _decompressor(head) and not _is_tar(head):
        return None

    def lister(file: Path, name: str, allowance: Allowance) -> Members:
        with file.open("rb") as content:
            content.seek(start)
            yield from _part_members(content, file.stat().st_size - start, name, allowance)

    return Container(Form.TAR, lister)


def script_container(path: Path) -> Container | None:
    """What follows a script that unpacks itself, or that Python runs as a zip."""
    if zipfile.is_zipfile(path):
        return Container(Form.PACKAGE, members.zip_members)
    start = script_end(path)
    return None if start is None else appended_container(path, start)


def script_end(path: Path) -> int | None:
    """Where the first line starts that is not text. None for a script that is all text."""
    with mapped(path) as data:
        zero = data.find(b"\0")
        return None if zero < 0 else data.rfind(b"\n", 0, zero) + 1


@contextmanager
def listing(container: Container, path: Path, name: str, allowance: Allowance) -> Iterator[Members]:
    """Damage that shows while the block reads a member is reported as the archive's too."""
    from zstandard import ZstdError

    with members.naming_damage(name, ZstdError):
        yield container.lister(path, name, allowance)


def _zip_container(name: str) -> Container:
    if name.endswith(".whl"):
        return Container(Form.WHEEL, members.zip_members)
    if name.endswith(".conda"):
        return Container(Form.PACKAGE, _conda_members)
    if _PACKAGE_NAME.fullmatch(name):
        return Container(Form.PACKAGE, members.zip_members)
    return Container(Form.ZIP, members.zip_members)


def _decompressor(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, head)), None)


def _is_tar(head: bytes) -> bool:
    return head.startswith(b"ustar", _TAR_MAGIC_OFFSET)


def _unwrapped_members(path: Path, name: str, allowance: Allowance) -> Members:
    """Of a tar, compressed or not, or of one compressed file."""
    with path.open("rb") as file:
        opener = _decompressor(file.peek())
        if opener is None:
            yield from members.tar_members(path, name, allowance)
            return
        content = io.BufferedReader(opener(file))
        if _is_tar(content.peek()) or _TAR_NAME.fullmatch(name):
            yield from _streamed_tar(content, name, allowance)
            return
        # Compressing keeps no mode, so whoever unpacks it sets that.
        plain_name = posixpath.splitext(Path(name).name)[0]
        yield Member(plain_name, MemberKind.FILE, executable=True, content=_Charged(content, name, allowance))


def _streamed_tar(content: IO[bytes], name: str, allowance: Allowance) -> Members:
    with tarfile.open(fileobj=content, mode="r|") as opened:
        yield from members.members_in(opened, name, allowance)
        # tarfile takes a cut or damaged header for the end, and stops short of the stream's checksum.
        stream = opened.fileobj
        assert stream is not None
        has_last_block = stream.tell() == opened.offset + tarfile.BLOCKSIZE
        if not has_last_block or any(stream.read(COPY_BUFFER)[: tarfile.BLOCKSIZE]):
            raise tarfile.ReadError("its end is missing")


def _conda_members(path: Path, name: str, allowance: Allowance) -> Members:
    for part in members.zip_members(path, name, allowance):
        if part.content and part.path.endswith(".tar.zst"):
            yield from _streamed_tar(_zstd(part.content), name, allowance)
        else:
            yield part


def _deb_members(path: Path, name: str, allowance: Allowance) -> Members:
    with path.open("rb") as file:
        at = len(static.MAGIC)
        while file.seek(at) and (header := file.read(static.HEADER_SIZE)):
            size_field = header[static.SIZE_FIELD].strip()
            if not size_field.isdigit():
                raise tarfile.ReadError("a header is malformed")
            size = int(size_field)
            at += static.HEADER_SIZE + size + size % 2
            if header.startswith(b"data.tar"):
                yield from _part_members(file, size, name, allowance)
                return
            if header.startswith(b"control.tar"):
                for member in _part_members(file, size, name, allowance):
                    yield replace(member, path=f"{DEBIAN_FOLDER}/{member.path}")
    raise tarfile.ReadError("it has no data")


def _part_members(file: IO[bytes], size: int, name: str, allowance: Allowance) -> Members:
    """Of the archive in the file's next bytes. A decompressor would read on past them, so they are copied."""
    from gpuship.work.lifetime import temporary_folder

    with temporary_folder() as scratch:
        with (scratch / "part").open("wb") as copy:
            while block := file.read(min(COPY_BUFFER, size - copy.tell())):
                copy.write(block)
        yield from _unwrapped_members(scratch / "part", name, allowance)


class _Charged(io.BytesIO):
    """A stream that does not say how long it is, so what is read of it counts against the limit."""

    def __init__(self, content: IO[bytes], name: str, allowance: Allowance) -> None:
        self._content = content
        self._name = name
        self._allowance = allowance

    def read(self, size: int | None = COPY_BUFFER) -> bytes:
        block = self._content.read(size or COPY_BUFFER)
        self._allowance.take(self._name, 0, len(block))
        return block
