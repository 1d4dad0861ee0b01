"""The record that ties a Windows program or DLL to its PDB."""

import hashlib
import struct
from pathlib import Path, PureWindowsPath
from typing import Any

import pefile

from gpuship.binaries.facts import SymbolFile

_DEBUG = 6  # the index of the data directory
_CODEVIEW = struct.Struct("<4s16s4x")  # mark and GUID; the PDB's path follows
_STAMP_SIZE = 4


def pdb_of(file: Path) -> SymbolFile | None:
    """MinGW keeps its build id in the same record, with no name."""
    with pefile.PE(str(file), fast_load=True) as pe:
        for entry in _debug_entries(pe):
            record = pe.__data__[entry.PointerToRawData : entry.PointerToRawData + entry.SizeOfData]
            path = record[_CODEVIEW.size :].partition(b"\0")[0]
            if record.startswith(b"RSDS") and path:
                _, guid = _CODEVIEW.unpack_from(record)
                return SymbolFile(PureWindowsPath(path.decode(errors="replace")).name, guid)
    return None


def renew_guid(file: Path, pdb: Path, guid: bytes) -> None:
    """Gives both a GUID that follows from the code alone. The linker's covers the builder's paths too."""
    with pefile.PE(str(file), fast_load=True) as pe:
        stamps = [header.get_field_absolute_offset("TimeDateStamp") for header in (pe.FILE_HEADER, *_debug_entries(pe))]
    blank = _with_stamps(file.read_bytes(), stamps, bytes(_STAMP_SIZE))
    new = hashlib.sha256(blank.replace(guid, bytes(len(guid)))).digest()[: len(guid)]
    file.write_bytes(_with_stamps(blank.replace(guid, new), stamps, new[:_STAMP_SIZE]))
    pdb.write_bytes(pdb.read_bytes().replace(guid, new))


def _debug_entries(pe: Any) -> list[Any]:
    pe.parse_data_directories([_DEBUG])
    return [entry.struct for entry in getattr(pe, "DIRECTORY_ENTRY_DEBUG", ())]


def _with_stamps(data: bytes, offsets: list[int], stamp: bytes) -> bytes:
    stamped = bytearray(data)
    for offset in offsets:
        stamped[offset : offset + _STAMP_SIZE] = stamp
    return bytes(stamped)
