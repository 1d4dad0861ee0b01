"""What one binary says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuship.records.enums import StrEnum
from gpuship.records.machine import Arch, Os


class BinaryKind(StrEnum):
    PROGRAM = "program"
    LIBRARY = "library"
    STATIC = "static"  # no loader takes it: an object, a static library or a bare fatbin


class Abi(StrEnum):
    MSVC = "msvc"
    MINGW = "mingw"


class Import(NamedTuple):
    name: str  # "#7" for an ordinal
    library: str | None = None  # an ELF symbol names one only through its version
    version: str | None = None
    optional: bool = False  # weak, or delay-loaded


Span = tuple[int, int]  # offset and size


@dataclass(frozen=True)
class Binary:
    os: Os | None  # None for a bare fatbin or static library
    arch: Arch | str | None
    kind: BinaryKind
    needed: tuple[str, ...] = ()
    delayed: tuple[str, ...] = ()
    imports: tuple[Import, ...] = ()
    # A name's value is its versions in ELF ("" for none, or the default), and its forwarder in PE ("" for none).
    exports: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    fatbins: tuple[Span, ...] = ()
    constants: tuple[Span, ...] = ()  # where its strings are

    soname: str | None = None
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    musl: bool = False
    version_needs: tuple[tuple[str, str], ...] = ()  # library and version
    versions: frozenset[str] = frozenset()
    executable_stack: bool = False
    cpu: str | None = None

    abi: Abi | None = None
    linker_version: tuple[int, int] = (0, 0)
    file_version: tuple[int, int] | None = None
    signed: bool = False
