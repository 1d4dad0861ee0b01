"""Finds the GPU code in static libraries, of ELF or COFF objects."""

import struct
from collections.abc import Iterator
from mmap import mmap

from gpuship.binaries.facts import Binary, BinaryKind, Span
from gpuship.binaries.fatbin import MAGIC

_HEADER = 60
_BIGOBJ = b"\0\0\xff\xff"


def read_static(data: mmap) -> Binary:
    spans: list[Span] = []
    for start, size in _members(data):
        if data.find(MAGIC, start, start + size) >= 0:
            spans += [(start + at, length) for at, length in _object_fatbins(data[start : start + size])]
    return Binary(None, None, BinaryKind.STATIC, fatbins=tuple(spans))


def _members(data: mmap) -> Iterator[Span]:
    at = len(b"!<arch>\n")
    while at + 1 < len(data):
        size = int(data[at + 48 : at + 58])
        if size < 0 or at + _HEADER + size > len(data):
            raise ValueError("it is cut short")
        if data[at : at + 2] not in (b"/ ", b"//"):  # the index and the table of names
            yield at + _HEADER, size
        at += _HEADER + size + size % 2


def _object_fatbins(data: bytes) -> tuple[Span, ...]:
    if data.startswith(b"\x7fELF"):
        from gpuship.binaries.elf import object_fatbins

        return object_fatbins(data)
    if data.startswith(_BIGOBJ):
        count, table = struct.unpack_from("<I", data, 44)[0], 56
    elif data[:2] in (b"\x64\x86", b"\x64\xaa"):
        count, table = struct.unpack_from("<H", data, 2)[0], 20
    else:
        return ()
    sections = (struct.unpack_from("<II", data, table + 40 * index + 16) for index in range(count))
    return tuple((at, size) for size, at in sections if at and data[at : at + 4] == MAGIC)
