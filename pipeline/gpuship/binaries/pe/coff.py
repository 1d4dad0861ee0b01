"""Finds the GPU code in a COFF object, which pefile does not read."""

import struct

from gpuship.binaries import fatbin
from gpuship.binaries.facts import Span

_MACHINES = (b"\x64\x86", b"\x64\xaa")  # x86-64 and Arm64
_BIGOBJ = b"\0\0\xff\xff"
_HEADER = struct.Struct("<2xH16x")  # the number of sections
_BIGOBJ_HEADER = struct.Struct("<44xI8x")
_SECTION = struct.Struct("<16xII16x")  # size, offset


def object_fatbins(data: bytes) -> tuple[Span, ...]:
    if data.startswith(_BIGOBJ):
        header = _BIGOBJ_HEADER
    elif data.startswith(_MACHINES):
        header = _HEADER
    else:
        return ()
    (count,) = header.unpack_from(data)
    spans = []
    for index in range(count):
        size, offset = _SECTION.unpack_from(data, header.size + index * _SECTION.size)
        if offset and data.startswith(fatbin.MAGIC, offset):
            spans.append(Span(offset, size))
    return tuple(spans)
