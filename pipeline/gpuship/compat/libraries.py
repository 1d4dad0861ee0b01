"""Which libraries a bare machine has, which come with the driver, and whose the others are."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuship.compat.tables import data_text, numbers, table
from gpuship.records.machine import Glibc


@dataclass(frozen=True)
class LibraryFamily:
    """Libraries that travel in one pack."""

    name: str
    kind: str  # "vendor", "runtime"
    files: str
    conda: str | None = None
    wheel: str | None = None
    cuda: Mapping[str, str] = field(default_factory=dict)  # the number in the file's name: the toolkit's major
    loads: str | None = None  # files that it opens at run time
    bundled: bool = False  # shipped although Linux has one, which is often too old
    untouched: bool = False

    @property
    def may_modify(self) -> bool:
        return self.kind != "vendor" and not self.untouched


@functools.cache
def families() -> tuple[LibraryFamily, ...]:
    return tuple(LibraryFamily(name, **row) for name, row in table("libraries")["families"].items())


def family_of(file: str) -> LibraryFamily | None:
    return next((family for family in families() if _matches(family.files, file)), None)


def is_vendor(file: str) -> bool:
    family = family_of(file)
    return family is not None and family.kind == "vendor"


def cuda_major(file: str) -> str | None:
    """The toolkit that a library such as cufft64_12.dll belongs to, where its name tells."""
    family, number = family_of(file), re.search(r"(?:\.so\.|64_)(\d+)", file)
    if family is None or number is None:
        return None
    return family.cuda.get(number[1], number[1] if family.name == "cudart" and len(number[1]) == 2 else None)


def is_driver(file: str) -> bool:
    return _matches(table("libraries")["driver"], file)


def is_glibc(file: str) -> bool:
    return file in table("libraries")["glibc"]


def is_system(file: str, os: str) -> bool:
    if os == "linux":
        return is_glibc(file) or file in table("libraries")["linux"]
    name = file.lower().removesuffix(".dll")
    return name.startswith(("api-ms-", "ext-ms-")) or name == "winspool.drv" or name in table("libraries")["windows"]


def is_provided(file: str, provides: tuple[str, ...]) -> bool:
    """A family's name, or any of its files, stands for all of it: cuBLAS and cuBLASLt must be of one release."""
    family = family_of(file)
    stems = (file.lower(), re.split(r"\.so|\.dll", file.lower())[0])
    names = (*stems, *((family.name, f"lib{family.name}") if family else ()))
    together = family is not None and family.conda is not None
    return any(name.lower() in names or (together and family_of(name) == family) for name in provides)


def why_not_redistributable(file: str) -> str | None:
    rules: dict[str, str] = table("libraries")["not_redistributable"]
    return next((remedy for pattern, remedy in rules.items() if _matches(pattern, file)), None)


def glibc_for(version: str) -> str | None:
    """The oldest glibc whose distributions have a symbol version such as GLIBCXX_3.4.30.

    Glibc.ANY where any has it, and None where it is newer than the tables.
    """
    if named := table("machines")["named_versions"].get(version):
        return str(named)
    prefix, _, number = version.rpartition("_")
    if prefix == "GLIBC" and number[:1].isdigit():
        return ".".join(number.split(".")[:2])
    if prefix.startswith("GLIBC_"):
        return None
    if prefix not in ("GLIBCXX", "CXXABI", "GCC") or not number[:1].isdigit():
        return Glibc.ANY
    rows = table("machines")["glibc"].items()
    return next((glibc for glibc, row in rows if numbers(row[prefix]) >= numbers(number)), None)


@functools.cache
def glibc_symbols() -> frozenset[str]:
    return frozenset(data_text("glibc-symbols.txt").partition("\n")[2].split())


def _matches(pattern: str, file: str) -> bool:
    return re.fullmatch(pattern, file, re.IGNORECASE) is not None
