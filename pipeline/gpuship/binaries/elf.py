"""Reads ELF files. pyelftools finds the tables; the long ones are unpacked in bulk, for speed."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from mmap import mmap
from typing import IO, Any, cast

from elftools.elf.elffile import ELFFile

from gpuship.binaries.facts import Binary, BinaryKind, Import, Span
from gpuship.records.machine import Os

_ARCHS = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", "EM_386": "x86"}
_DEVICE_CODE = ("EM_CUDA", "EM_AMDGPU", "EM_BPF", "EM_NONE", "EM_INTELGT")
_DF_1_PIE = 0x08000000
_WEAK, _HIDDEN_VERSION, _WEAK_VERSION = 2, 0x8000, 2
_ISA_NEEDED = struct.pack("<II", 0xC0008002, 4)


def read_elf(data: mmap) -> Binary | None:
    elf = ELFFile(cast(IO[bytes], data))
    machine = str(elf["e_machine"])
    if machine in _DEVICE_CODE:
        return None
    arch = _ARCHS.get(machine, machine.removeprefix("EM_").lower())
    if elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"] > len(data):
        raise ValueError("it is cut short")
    sections = {section.name: section for section in elf.iter_sections()}
    if elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
        return Binary(Os.LINUX, arch, BinaryKind.STATIC, fatbins=_spans(sections, ".nv_fatbin", "__nv_relfatbin"))
    if ".text" in sections and sections[".text"]["sh_type"] == "SHT_NOBITS":
        return None  # only debug information
    segments = _segments(elf, len(data))
    stack = segments.get("PT_GNU_STACK")
    binary = Binary(
        Os.LINUX,
        arch,
        BinaryKind.PROGRAM if elf["e_type"] == "ET_EXEC" or "PT_INTERP" in segments else BinaryKind.LIBRARY,
        fatbins=_spans(sections, ".nv_fatbin") if sections else _first_fatbin(data),
        constants=_spans(sections, ".rodata"),
        musl="PT_INTERP" in segments and b"musl" in segments["PT_INTERP"].data(),
        executable_stack=bool(stack["p_flags"] & 1) if stack else arch in ("x86_64", "x86"),
        cpu=_declared_cpu(sections),
    )
    if "PT_DYNAMIC" not in segments or elf.elfclass != 64 or not elf.little_endian:
        return binary
    return _Dynamic(data, segments["PT_DYNAMIC"], sections.get(".dynsym")).added_to(binary)


def object_fatbins(data: bytes) -> tuple[Span, ...]:
    sections = {section.name: section for section in ELFFile(io.BytesIO(data)).iter_sections()}
    return _spans(sections, ".nv_fatbin", "__nv_relfatbin")


def _segments(elf: ELFFile, size: int) -> dict[str, Any]:
    segments = list(elf.iter_segments())
    if not segments or any(each["p_filesz"] and each["p_offset"] + each["p_filesz"] > size for each in segments):
        raise ValueError("it is cut short")
    return {segment["p_type"]: segment for segment in segments}


def _spans(sections: dict[str, Any], *names: str) -> tuple[Span, ...]:
    return tuple((sections[name]["sh_offset"], sections[name]["sh_size"]) for name in names if name in sections)


def _first_fatbin(data: mmap) -> tuple[Span, ...]:
    """With the section headers stripped, only the magic number shows where GPU code is. Its length is unknown."""
    start = data.find(struct.pack("<IHH", 0xBA55ED50, 1, 16), 0)
    return ((start, 0),) if start >= 0 else ()


def _declared_cpu(sections: dict[str, Any]) -> str | None:
    note = sections[".note.gnu.property"].data() if ".note.gnu.property" in sections else b""
    level = note.partition(_ISA_NEEDED)[2][:1]
    return f"x86-64-v{level[0].bit_length()}" if level and 1 < level[0] < 16 else None


class _Dynamic:
    def __init__(self, data: mmap, segment: Any, dynsym: Any) -> None:
        self._data, self._segment = data, segment
        self._tags: dict[str, list[int]] = defaultdict(list)
        for tag in segment.iter_tags():
            self._tags[tag["d_tag"]].append(tag["d_val"])
        start = self._offset("DT_STRTAB")
        self._strings = data[start : start + self._tags["DT_STRSZ"][0]]
        self._count = dynsym["sh_size"] // 24 if dynsym else segment.num_symbols()

    def added_to(self, binary: Binary) -> Binary:
        needs, definitions = dict(self._version_needs()), dict(self._version_definitions())
        imports, exports = self._symbols(needs, definitions)
        needed, soname = self._texts("DT_NEEDED"), next(iter(self._texts("DT_SONAME")), None)
        is_pie = any(flags & _DF_1_PIE for flags in self._tags["DT_FLAGS_1"])
        return replace(
            binary,
            # Some libraries have an interpreter, so that they can print their version.
            kind=BinaryKind.PROGRAM if is_pie else BinaryKind.LIBRARY if soname else binary.kind,
            needed=needed,
            imports=imports,
            exports=exports,
            soname=soname,
            rpath=tuple(entry for text in self._texts("DT_RPATH") if text for entry in text.split(":")),
            runpath=tuple(entry for text in self._texts("DT_RUNPATH") if text for entry in text.split(":")),
            musl=binary.musl or any(name == "libc.so" or "musl" in name for name in needed),
            version_needs=tuple((library, version) for library, version, weak in needs.values() if not weak),
            versions=frozenset(definitions.values()),
        )

    def _symbols(
        self, needs: dict[int, tuple[str, str, bool]], definitions: dict[int, str]
    ) -> tuple[tuple[Import, ...], dict[str, tuple[str, ...]]]:
        start = self._offset("DT_SYMTAB")
        rows = struct.iter_unpack("<IBBHQQ", self._data[start : start + 24 * self._count])
        indexes = [1] * self._count if self._count < len(self._data) else []
        if self._tags["DT_VERSYM"]:
            indexes = list(struct.unpack_from(f"<{self._count}H", self._data, self._offset("DT_VERSYM")))
        imports, exports = [], dict[str, tuple[str, ...]]()
        for (name_at, info, _, section, _, _), index in zip(rows, indexes, strict=True):
            name, binding = self._text(name_at), info >> 4
            if not name or not binding:
                continue
            if section == 0 or index in needs:  # the latter is a copy of a library's variable
                library, version, _ = needs.get(index, (None, None, False))
                imports.append(Import(name, library, version, binding == _WEAK))
            else:
                exports[name] = (*exports.get(name, ()), definitions.get(index & ~_HIDDEN_VERSION, ""))
        return tuple(imports), exports

    def _version_needs(self) -> Iterator[tuple[int, tuple[str, str, bool]]]:
        for at, (_, _, file, first, _) in self._chain("<HHIII", self._offset("DT_VERNEED")):
            for _, (_, flags, index, name, _) in self._chain("<IHHII", at + first):
                yield index, (self._text(file), self._text(name), bool(flags & _WEAK_VERSION))

    def _version_definitions(self) -> Iterator[tuple[int, str]]:
        for at, (_, _, index, _, _, first, _) in self._chain("<HHHHIII", self._offset("DT_VERDEF")):
            if index > 1:  # the first is the library's own name
                yield index, self._text(struct.unpack_from("<I", self._data, at + first)[0])

    def _chain(self, layout: str, at: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Records that each end with the distance to the next."""
        while at:
            fields = struct.unpack_from(layout, self._data, at)
            yield at, fields
            at = at + fields[-1] if fields[-1] else 0

    def _offset(self, tag: str) -> int:
        return int(self._segment.get_table_offset(tag)[1]) if self._tags[tag] else 0

    def _texts(self, tag: str) -> tuple[str, ...]:
        return tuple(map(self._text, self._tags[tag]))

    def _text(self, at: int) -> str:
        return self._strings[at : self._strings.index(0, at)].decode(errors="replace")
