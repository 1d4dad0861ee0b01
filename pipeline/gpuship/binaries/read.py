"""Tells a binary by its first bytes, and reads it."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuship.binaries.facts import Binary, BinaryKind
from gpuship.binaries.fatbin import MAGIC
from gpuship.binaries.gpu import GpuFacts, read_gpu
from gpuship.errors import CorruptBinaryError

HEAD = 4096
_PE_SUFFIXES = (".exe", ".dll", ".pyd")


def looks_binary(head: bytes, name: str) -> bool:
    if head.startswith(b"MZ"):
        at = int.from_bytes(head[60:64], "little")
        return head[at : at + 4] == b"PE\0\0" or name.lower().endswith(_PE_SUFFIXES)
    return head.startswith((b"\x7fELF", b"!<arch>\n", MAGIC))


def read_binary(path: Path) -> Binary | None:
    """None for a file that is not host code."""
    with _mapped(path, path.name) as data:
        return None if data is None else _read(data)


def read_with_gpu(path: Path, name: str) -> tuple[Binary, GpuFacts] | None:
    with _mapped(path, name) as data:
        binary = None if data is None else _read(data)
        return None if data is None or binary is None else (binary, read_gpu(data, binary, binary.soname or name))


@contextmanager
def _mapped(path: Path, name: str) -> Iterator[mmap.mmap | None]:
    with path.open("rb") as file:
        if not looks_binary(file.read(HEAD), name):
            yield None
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                yield data
            except Exception as error:  # on damage, the parsers raise nearly every built-in kind
                cause = str(error) if type(error) is ValueError else "its headers are malformed"
                raise CorruptBinaryError(f"{name} cannot be read: {cause}.", "Build or fetch it again.") from error


def _read(data: mmap.mmap) -> Binary | None:
    if data[:4] == MAGIC:
        return Binary(None, None, BinaryKind.STATIC, fatbins=((0, len(data)),))
    if data[:2] == b"MZ":
        from gpuship.binaries.pe import read_pe

        return read_pe(data)
    if data[:1] == b"!":
        from gpuship.binaries.static import read_static

        return read_static(data)
    from gpuship.binaries.elf import read_elf

    return read_elf(data)
