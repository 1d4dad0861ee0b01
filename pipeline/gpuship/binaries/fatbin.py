"""Reads NVIDIA's fatbins. The format is undocumented: this is what CUDA 11.8 to 13.5 write.

A section is a run of containers, one for each source file. A container is a run of entries, each a header and a
payload, which is a cubin (an ELF file of SASS) or PTX text, compressed or not.
"""

import functools
import re
import struct
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from gpuship.binaries.facts import Span
from gpuship.records.audit import GpuImage

MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<4sHHQ")  # magic, version, header size, size of the entries
# kind, header size, payload size, compressed size, version minor and major, architecture, flags, plain size
_ENTRY = struct.Struct("<HxxIQI4xHHI8xQ8xQ")
_KINDS = {1: "ptx", 2: "sass"}
_LZ4, _ZSTD, _SPECIFIC, _FAMILY = 0x2000, 0x8000, 0x100000, 0x200000
_LARGEST_READ = 4 << 20  # a payload larger than this is taken to hold kernels
_RELEASE = re.compile(rb"Cuda compilation tools, release [\d.]+, V(\d+\.\d+\.\d+)")

Data = mmap | bytes


class Entry(NamedTuple):
    image: GpuImage
    offset: int
    stored: int
    plain: int


def containers(data: Data, span: Span) -> Iterator[list[Entry]]:
    """Raises ValueError for damage. A span of size 0 runs for as long as containers follow each other."""
    at, end = span[0], sum(span) if span[1] else len(data)
    if end > len(data):
        raise ValueError("its GPU code is cut short")
    while at < end:
        if data[at : at + 1] == b"\0":  # alignment
            at += 1
            continue
        if data[at : at + 4] != MAGIC and not span[1]:
            return
        if at + _CONTAINER.size > end:
            raise ValueError("a fatbin is cut short")
        magic, _, header, size = _CONTAINER.unpack_from(data, at)
        if magic != MAGIC or header < _CONTAINER.size or at + header + size > end:
            raise ValueError(f"the fatbin at offset {at} is malformed")
        yield list(_entries(data, at + header, at + header + size))
        at += header + size


def inspect(data: Data, entries: list[Entry]) -> tuple[bool, str | None]:
    """Whether a container holds a kernel, and the version of the nvcc that built it where a cubin tells."""
    if not entries or any(entry.image.kind == "unknown" for entry in entries):
        return bool(entries), None
    has_kernel, compiler = False, None
    # A kernel may exist for some architectures only.
    for entry in sorted(entries, key=lambda entry: (entry.image.kind != "sass", entry.plain)):
        if entry.plain > _LARGEST_READ:
            return True, compiler
        payload = _payload(data, entry)
        if entry.image.kind == "sass":
            compiler = compiler or _compiler(payload)
        has_kernel = (b".text." if entry.image.kind == "sass" else b".entry") in payload
        if has_kernel:
            break
    return has_kernel, compiler


def _entries(data: Data, at: int, end: int) -> Iterator[Entry]:
    while at < end:
        if at + _ENTRY.size > end:
            raise ValueError("a fatbin entry is cut short")
        kind, header, size, compressed, minor, major, arch, flags, plain = _ENTRY.unpack_from(data, at)
        if header < _ENTRY.size or at + header + size > end or compressed > size:
            raise ValueError(f"the fatbin entry at offset {at} is malformed")
        image = _image(kind, arch, flags, major, minor)
        yield (
            Entry(image, at + header, compressed, plain) if image.compression else Entry(image, at + header, size, size)
        )
        at += header + size


@functools.lru_cache(maxsize=1024)
def _image(kind: int, arch: int, flags: int, major: int, minor: int) -> GpuImage:
    return GpuImage(
        kind=_KINDS.get(kind, "unknown"),
        arch=f"{arch // 10}.{arch % 10}",
        suffix="a" if flags & _SPECIFIC else "f" if flags & _FAMILY else "",
        ptx_version=f"{major}.{minor}" if kind == 1 else None,
        compression="zstd" if flags & _ZSTD else "lz4" if flags & _LZ4 else None,
    )


def _payload(data: Data, entry: Entry) -> bytes:
    stored = data[entry.offset : entry.offset + entry.stored]
    if entry.image.compression is None:
        return stored
    import lz4.block
    import zstandard

    try:
        if entry.image.compression == "lz4":
            return bytes(lz4.block.decompress(stored, uncompressed_size=entry.plain))
        return zstandard.ZstdDecompressor().stream_reader(stored).read(entry.plain)
    except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
        raise ValueError(f"the GPU code at offset {entry.offset} does not decompress") from error


def _compiler(cubin: bytes) -> str | None:
    if release := _RELEASE.search(cubin):
        return release[1].decode()
    version = int.from_bytes(cubin[20:24], "little")  # before CUDA 13, e_version holds the toolkit's
    return f"{version // 10}.{version % 10}" if 90 <= version < 130 else None
