"""Reads Windows programs and DLLs."""

import struct
from mmap import mmap
from typing import Any

import pefile

from gpuship.binaries.facts import Abi, Binary, BinaryKind, Import, Span
from gpuship.binaries.fatbin import MAGIC
from gpuship.records.machine import Os

_ARCHS = {0x8664: "x86_64", 0xAA64: "aarch64", 0x14C: "x86"}
_EXPORTS, _IMPORTS, _SIGNATURE, _DELAYED, _DOTNET = 0, 1, 4, 13, 14
_VERSION_INFO = struct.pack("<I", 0xFEEF04BD)
# pefile is made for malware, and by default stops reading long tables.
pefile.MAX_IMPORT_SYMBOLS = pefile.MAX_SYMBOL_EXPORT_COUNT = 1 << 20


def read_pe(data: mmap) -> Binary | None:
    pe = pefile.PE(data=data, fast_load=True, max_symbol_exports=1 << 20)
    spans = [(s.Name.rstrip(b"\0"), (s.PointerToRawData, _size(s))) for s in pe.sections]
    if len(spans) < pe.FILE_HEADER.NumberOfSections or any(size and at + size > len(data) for _, (at, size) in spans):
        raise ValueError("it is cut short")
    if _directory_size(pe, _DOTNET):
        return None
    pe.parse_data_directories([_EXPORTS, _IMPORTS, _DELAYED])
    needed, imports = _imports(pe, "DIRECTORY_ENTRY_IMPORT", delayed=False)
    delayed, delayed_imports = _imports(pe, "DIRECTORY_ENTRY_DELAY_IMPORT", delayed=True)
    constants = tuple(span for name, span in spans if name == b".rdata")
    return Binary(
        Os.WINDOWS,
        _ARCHS.get(pe.FILE_HEADER.Machine, hex(pe.FILE_HEADER.Machine)),
        BinaryKind.LIBRARY if pe.FILE_HEADER.IMAGE_FILE_DLL else BinaryKind.PROGRAM,
        needed=needed,
        delayed=delayed,
        imports=imports + delayed_imports,
        exports=_exports(pe),
        fatbins=tuple(span for name, span in spans if _is_fatbin(name, data[span[0] : span[0] + 4])),
        constants=constants,
        abi=_abi(pe, data, needed, constants),
        linker_version=(pe.OPTIONAL_HEADER.MajorLinkerVersion, pe.OPTIONAL_HEADER.MinorLinkerVersion),
        file_version=_file_version(data, dict(spans).get(b".rsrc")),
        signed=bool(_directory_size(pe, _SIGNATURE)),
    )


def _is_fatbin(name: bytes, start: bytes) -> bool:
    """GNU ld keeps a long name elsewhere, and writes only its offset here."""
    return name == b".nv_fatb" or (name.startswith(b"/") and start == MAGIC)


def _size(section: Any) -> int:
    return int(min(section.SizeOfRawData, section.Misc_VirtualSize or section.SizeOfRawData))


def _directory_size(pe: Any, index: int) -> int:
    directories = pe.OPTIONAL_HEADER.DATA_DIRECTORY
    return int(directories[index].Size) if index < len(directories) else 0


def _imports(pe: Any, table: str, *, delayed: bool) -> tuple[tuple[str, ...], tuple[Import, ...]]:
    entries = [(entry.dll.decode(), entry.imports) for entry in getattr(pe, table, ())]
    imports = tuple(
        Import(
            symbol.name.decode() if symbol.name and not symbol.import_by_ordinal else f"#{symbol.ordinal}",
            dll,
            None,
            delayed,
        )
        for dll, symbols in entries
        for symbol in symbols
    )
    return tuple(dict.fromkeys(dll for dll, _ in entries)), imports


def _exports(pe: Any) -> dict[str, tuple[str, ...]]:
    exports: dict[str, tuple[str, ...]] = {}
    for symbol in pe.DIRECTORY_ENTRY_EXPORT.symbols if hasattr(pe, "DIRECTORY_ENTRY_EXPORT") else ():
        exports[f"#{symbol.ordinal}"] = ((symbol.forwarder or b"").decode(),)
        if symbol.name:
            exports[symbol.name.decode()] = exports[f"#{symbol.ordinal}"]
    return exports


def _abi(pe: Any, data: mmap, needed: tuple[str, ...], constants: tuple[Span, ...]) -> Abi | None:
    if pe.parse_rich_header() or any(dll.lower().startswith(("vcruntime", "msvcp1")) for dll in needed):
        return Abi.MSVC
    marked = any(data.find(b"Mingw-w64 runtime", at, at + size) >= 0 for at, size in constants)
    return Abi.MINGW if marked or pe.OPTIONAL_HEADER.MajorLinkerVersion == 2 else None


def _file_version(data: mmap, resources: Span | None) -> tuple[int, int] | None:
    at = data.find(_VERSION_INFO, resources[0], sum(resources)) if resources else -1
    if at < 0:
        return None
    minor, major = struct.unpack_from("<HH", data, at + 8)
    return major, minor
