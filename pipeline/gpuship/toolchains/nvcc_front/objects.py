"""Reads the sections of COFF objects, and writes the ELF objects that nvlink for Linux wants in their place."""

import struct
from collections.abc import Iterator

MODULE_ID = "__nv_module_id"  # names a file's relocatable code, or with "def " the code that a device link holds
RELOCATABLE_CODE = "__nv_relfatbin"
LINKED_CODE = ".nv_fatbin"
ARCHIVE = b"!<arch>\n"
THIN_ARCHIVE = b"!<thin>\n"

_WRAPPERS = ".nvFatBinSegment"  # nvlink passes over an object that lacks this section

_X86_64 = b"\x64\x86"
_COFF_HEADER = struct.Struct("<2xH4xII4x")  # the number of sections; where the symbols are, and their number
_BIGOBJ = b"\0\0\xff\xff\x02\0"
_BIGOBJ_HEADER = struct.Struct("<44xIII")
_SYMBOL_SIZES = {_COFF_HEADER: 18, _BIGOBJ_HEADER: 20}
_COFF_SECTION = struct.Struct("<8s8xII16x")  # name, size, offset

_MEMBER_HEADER_SIZE = 60
_MEMBER_SIZE = slice(48, 58)

_ELF_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_ELF_SECTION = struct.Struct("<IIQQQQIIQQ")
_ELF_IDENTITY = b"\x7fELF\x02\x01\x01"
_RELOCATABLE, _AMD64 = 1, 62
_PROGRAM_DATA, _STRINGS = 1, 3
_ALIGNMENT = 8

Sections = dict[str, bytes]


def gpu_sections(data: bytes) -> Sections:
    """Empty for anything but a COFF object that has some."""
    if data.startswith(_BIGOBJ):
        header = _BIGOBJ_HEADER
    elif data.startswith(_X86_64):
        header = _COFF_HEADER
    else:
        return {}
    count, symbols, symbol_count = header.unpack_from(data)
    long_names = symbols + symbol_count * _SYMBOL_SIZES[header]
    sections: Sections = {}
    for index in range(count):
        short_name, size, offset = _COFF_SECTION.unpack_from(data, header.size + index * _COFF_SECTION.size)
        place = short_name.rstrip(b"\0").removeprefix(b"/")
        if not place.isdigit():  # each of ours is too long for the header
            continue
        start = long_names + int(place)
        name = data[start : data.index(b"\0", start)].decode(errors="replace")
        if name in (MODULE_ID, RELOCATABLE_CODE, LINKED_CODE):
            sections[name] = sections.get(name, b"") + data[offset : offset + size]
    return sections


def members(archive: bytes) -> Iterator[bytes]:
    at = len(ARCHIVE)
    while at + _MEMBER_HEADER_SIZE <= len(archive):
        size = int(archive[at : at + _MEMBER_HEADER_SIZE][_MEMBER_SIZE])
        at += _MEMBER_HEADER_SIZE
        yield archive[at : at + size]
        at += size + size % 2


def elf_object(sections: Sections) -> bytes:
    sections = sections | {_WRAPPERS: b""}
    all_names = [*sections, ".shstrtab"]
    names = b"\0" + b"".join(name.encode() + b"\0" for name in all_names)
    body = b""
    table = bytes(_ELF_SECTION.size)
    for name, content in zip(all_names, [*sections.values(), names], strict=True):
        kind = _STRINGS if name == ".shstrtab" else _PROGRAM_DATA
        name_at = names.index(name.encode() + b"\0")
        table += _ELF_SECTION.pack(name_at, kind, 0, 0, _ELF_HEADER.size + len(body), len(content), 0, 0, 1, 0)
        body += content + bytes(-len(content) % _ALIGNMENT)
    place = (0, 0, _ELF_HEADER.size + len(body))
    sizes = (_ELF_HEADER.size, 0, 0, _ELF_SECTION.size, len(all_names) + 1, len(all_names))
    return _ELF_HEADER.pack(_ELF_IDENTITY, _RELOCATABLE, _AMD64, 1, *place, 0, *sizes) + body + table
