"""Libraries that stand in for a GPU's driver, written byte by byte, since a machine that tests has no compiler."""

import struct
from collections.abc import Mapping, Sequence
from enum import Enum

from gpuship.records.machine import Arch, Os

_PAGE = 0x10000  # the largest that a Linux kernel uses
_ELF_MACHINES = {Arch.X86_64: 62, Arch.AARCH64: 183}
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME = 4, 5, 6, 10, 11, 14
_GLOBAL_FUNCTION = 0x12
_PE_SECTION, _PE_BLOCK = 0x1000, 0x200  # the alignment in memory, and in the file


class Answer(Enum):
    """What every function of a stand-in does."""

    ERROR = "returns an error, as with no GPU"
    STOP = "ends the process, which shows that it was called"


_CODE = {
    (Arch.X86_64, Answer.ERROR): bytes.fromhex("b864000000 c3"),  # mov eax, 100; ret
    (Arch.X86_64, Answer.STOP): bytes.fromhex("cc"),  # int3
    (Arch.AARCH64, Answer.ERROR): bytes.fromhex("800c8052 c0035fd6"),  # mov w0, #100; ret
    (Arch.AARCH64, Answer.STOP): bytes.fromhex("000020d4"),  # brk #0
}
# Any result but 0 is an error to a driver's caller.
_WINDOWS_FUNCTIONS = {Answer.ERROR: "kernel32.GetCurrentProcessId", Answer.STOP: "kernel32.ExitProcess"}


def stand_in(os: str, arch: str, name: str, functions: Sequence[str], answer: Answer) -> bytes:
    return WRITERS[Os(os)](Arch(arch), name, functions, answer)


def _dll(arch: Arch, name: str, functions: Sequence[str], answer: Answer) -> bytes:
    return forwarding_dll(name, dict.fromkeys(functions, _WINDOWS_FUNCTIONS[answer]))


def _shared_object(arch: Arch, soname: str, functions: Sequence[str], answer: Answer) -> bytes:
    """One segment that holds the headers, the code, and the tables that lead every function's name to that code."""
    code = _CODE[arch, answer]
    code_at = 256
    strings = b"\0" + soname.encode() + b"\0"
    symbols = bytes(24)
    for function in functions:
        symbols += struct.pack("<IBBHQQ", len(strings), _GLOBAL_FUNCTION, 0, 1, code_at, len(code))
        strings += function.encode() + b"\0"
    count = len(functions) + 1
    one_bucket = struct.pack(f"<III{count}I", 1, count, count - 1, 0, *range(count - 1))  # each links to the one before

    dynamic_at = code_at + 16
    symbols_at = dynamic_at + 7 * 16
    hash_at = symbols_at + len(symbols)
    strings_at = hash_at + len(one_bucket)
    size = strings_at + len(strings)
    tags = {_DT_HASH: hash_at, _DT_STRTAB: strings_at, _DT_SYMTAB: symbols_at}
    tags |= {_DT_STRSZ: len(strings), _DT_SYMENT: 24, _DT_SONAME: 1}
    dynamic = b"".join(struct.pack("<QQ", tag, value) for tag, value in tags.items()) + bytes(16)

    segment = struct.Struct("<IIQQQQQQ")
    headers = struct.pack(
        "<7s9xHHIQQQI6H", b"\x7fELF\2\1\1", 3, _ELF_MACHINES[arch], 1, 0, 64, 0, 0, 64, 56, 3, 0, 0, 0
    )
    headers += segment.pack(_PT_LOAD, 7, 0, 0, 0, size, size, _PAGE)
    headers += segment.pack(_PT_DYNAMIC, 6, dynamic_at, dynamic_at, dynamic_at, len(dynamic), len(dynamic), 8)
    headers += segment.pack(_PT_GNU_STACK, 6, 0, 0, 0, 0, 0, 16)
    return headers.ljust(code_at, b"\0") + code.ljust(16, b"\0") + dynamic + symbols + one_bucket + strings


def forwarding_dll(dll: str, forwarders: Mapping[str, str]) -> bytes:
    """A DLL with no code, each of whose exports is another DLL's."""
    exports = _export_table(dll, forwarders)
    in_file = _rounded_up(len(exports), _PE_BLOCK)
    in_memory = _PE_SECTION + _rounded_up(len(exports), _PE_SECTION)
    coff = struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, 240, 0x2022)
    optional = struct.pack(
        "<H22xQII8xH6xII4xHH36xI", 0x20B, 0x180000000, _PE_SECTION, _PE_BLOCK, 6, in_memory, _PE_BLOCK, 3, 0x160, 16
    )
    directories = struct.pack("<II120x", _PE_SECTION, len(exports))
    section = struct.pack("<8sIIII12xI", b".edata", len(exports), _PE_SECTION, in_file, _PE_BLOCK, 0x40000040)
    headers = struct.pack("<2s58xI", b"MZ", 64) + coff + optional + directories + section
    return headers.ljust(_PE_BLOCK, b"\0") + exports.ljust(in_file, b"\0")


def _export_table(dll: str, forwarders: Mapping[str, str]) -> bytes:
    names = sorted(forwarders)  # the loader searches them by halves
    count = len(names)
    targets_at = _PE_SECTION + 40
    names_at = targets_at + 4 * count
    ordinals_at = names_at + 4 * count
    strings_at = ordinals_at + 2 * count
    strings = b""
    addresses = {}
    for text in (dll, *names, *forwarders.values()):
        addresses[text] = strings_at + len(strings)
        strings += text.encode() + b"\0"
    table = struct.pack("<12x7I", addresses[dll], 1, count, count, targets_at, names_at, ordinals_at)
    table += struct.pack(f"<{count}I", *(addresses[forwarders[name]] for name in names))
    table += struct.pack(f"<{count}I", *(addresses[name] for name in names))
    return table + struct.pack(f"<{count}H", *range(count)) + strings


def _rounded_up(size: int, step: int) -> int:
    return (size + step - 1) // step * step


WRITERS = {Os.LINUX: _shared_object, Os.WINDOWS: _dll}
