"""Findings about glibc, and about the C++ runtime that its distributions have. Only ELF files give rise to them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpuship.binaries.facts import Binary, BinaryKind
from gpuship.binaries.loads import Load
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries
from gpuship.compat.machines import describe, glibc_covers
from gpuship.compat.tables import numbers
from gpuship.records.audit import Finding, error, finding
from gpuship.records.machine import Glibc, Machine

_FIRST_WITHOUT_EXECUTABLE_STACK = "2.41"


@dataclass(frozen=True)
class _Need:
    """A symbol version that a file needs of one of the machine's libraries."""

    path: str
    of_glibc: bool  # or else of the compiler's runtime
    version: str  # "GLIBCXX_3.4.30"

    @property
    def glibc(self) -> str:
        """The oldest whose distributions have it."""
        return libraries.glibc_for(self.version) or Glibc.UNKNOWN


def least_glibc(tree: Tree, loads: list[Load]) -> str | None:
    """The oldest that the files run on. None where they need none."""
    return newest(need.glibc for need in _newest_needs(tree, loads))


def newest(versions: Iterable[str | None]) -> str | None:
    binding = [version for version in versions if version is not None and version != Glibc.ANY]
    return max(binding, key=_newness, default=None)


def version_findings(tree: Tree, loads: list[Load], machine: Machine) -> Iterator[Finding]:
    if machine.glibc is None:
        return
    for need in _newest_needs(tree, loads):
        if need.glibc == Glibc.UNKNOWN or not glibc_covers(machine.glibc, need.glibc):
            yield _too_new(tree.binaries[need.path], need, machine)


def stack_findings(path: str, binary: Binary, machine: Machine, *, and_newer: bool) -> Iterator[Finding]:
    if not binary.executable_stack or binary.kind != BinaryKind.LIBRARY:
        return
    first = _FIRST_WITHOUT_EXECUTABLE_STACK
    refuses = machine.glibc is not None and glibc_covers(machine.glibc, first)
    message = f"{path} asks for an executable stack, which glibc {first} and newer refuse to load."
    yield finding("executable-stack", path, message, "Link with -Wl,-z,noexecstack.", is_error=refuses or and_newer)


def _newest_needs(tree: Tree, loads: list[Load]) -> Iterator[_Need]:
    """For each file, its newest need of glibc and its newest need of the compiler's runtime."""
    outside = {(edge.importer, edge.name) for load in loads for edge in load.edges if edge.outside}
    for path, binary in tree.binaries.items():
        needs = []
        for library, version in binary.version_needs:
            is_machines = (path, library) in outside and libraries.is_system(library, str(binary.os))
            if is_machines and version != "GLIBC_PRIVATE":
                needs.append(_Need(path, libraries.is_glibc(library), version))
        needs.sort(key=lambda need: (_newness(need.glibc), numbers(need.version)))
        last_of_each_kind = {need.of_glibc: need for need in needs}
        yield from last_of_each_kind.values()


def _newness(glibc: str) -> tuple[bool, tuple[int, ...]]:
    return glibc == Glibc.UNKNOWN, numbers(glibc)


def _too_new(binary: Binary, need: _Need, machine: Machine) -> Finding:
    wanted = need.version
    if symbols := [symbol.name for symbol in binary.imports if symbol.version == need.version]:
        wanted = f"{symbols[0]}@{need.version}"
    has = "no glibc" if machine.glibc == Glibc.ABSENT else f"glibc {machine.glibc}"
    message = f"{need.path} needs {wanted}, and {describe(machine)} has {has}"
    if not need.of_glibc:
        message += ", whose distributions have an older libstdc++ and libgcc."
        return error("libstdcxx-too-new", need.path, message, "Bundle the compiler's runtime, or link it statically.")
    remedy = f"Build against a glibc {machine.glibc} sysroot, as gpuship's own toolchains do, or promise a newer one."
    if machine.glibc == Glibc.ABSENT:
        remedy = "Run it on a machine that has glibc."
    return error("glibc-too-new", need.path, f"{message}.", remedy)
