"""Findings about the machine's system: its OS, CPU and glibc, and what unpacking must keep."""

import posixpath
from collections.abc import Iterator

from gpuship.binaries.facts import Binary
from gpuship.binaries.loader import Load, origin_folders
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries
from gpuship.compat.machines import cpu_covers, describe
from gpuship.compat.tables import numbers
from gpuship.records.audit import Finding, error, warning
from gpuship.records.machine import Glibc, Machine

_NO_EXECUTABLE_STACK = (2, 41)


def file_findings(tree: Tree) -> Iterator[Finding]:
    """What is wrong on any machine."""
    for path, damage in tree.corrupt.items():
        yield error("corrupt-binary", path, damage.message, damage.remedy)
    folders = {path[:index] for path in tree.executable for index, letter in enumerate(path) if letter == "/"} | {""}
    for path, target in tree.links.items():
        if tree.form in ("zip", "wheel"):
            message = f"{path} is a link, which Explorer, pip and Python unpack from a zip as a text file."
            yield error("broken-link", path, message, "Ship a tar, or the file itself under this name.")
        elif (real := tree.resolve(path)) not in tree.executable and real not in folders:
            yield error("broken-link", path, f"{path} leads to {target}, which is not in the release.", "Ship both.")
    for path, binary in tree.binaries.items():
        if binary.os == "linux" and binary.kind == "program" and ".so" not in path and not tree.executable[path]:
            report = warning if tree.form == "wheel" else error
            yield report("not-executable", path, f"{path} has no exec bit.", "chmod +x it, and ship it in a tar.")
        yield from _search_path(tree, path, binary)


def machine_findings(tree: Tree, loads: list[Load], machine: Machine, *, and_newer: bool) -> Iterator[Finding]:
    """With `and_newer`, the machine stands for every later glibc too."""
    foreign = set()
    for path, binary in tree.binaries.items():
        if finding := _platform(tree, path, binary, machine):
            foreign.add(path)
            yield finding
            continue
        if binary.cpu and machine.cpu and not cpu_covers(machine.cpu, binary.cpu):
            message = f"{path} needs an {binary.cpu} CPU, and {describe(machine)} has {machine.cpu}."
            yield error("cpu-too-new", path, message, f"Compile with -march={machine.cpu}.")
        if binary.executable_stack and binary.kind == "library":
            refused = and_newer or numbers(machine.glibc or "") >= _NO_EXECUTABLE_STACK
            message = f"{path} asks for an executable stack, which glibc 2.41 and newer refuse to load."
            yield (error if refused else warning)("executable-stack", path, message, "Link with -Wl,-z,noexecstack.")
    for (path, code), (glibc, version) in newest_versions(tree, loads).items() if machine.glibc else ():
        if path not in foreign and (glibc is None or numbers(glibc) > numbers(machine.glibc or "")):
            yield _too_new(tree.binaries[path], path, code, version, machine)


def newest_versions(tree: Tree, loads: list[Load]) -> dict[tuple[str, str], tuple[str | None, str]]:
    """For each file and finding code, the glibc that its newest need of the machine's libraries comes with."""
    outside = {(edge.importer, edge.name) for load in loads for edge in load.edges if edge.outside}
    newest: dict[tuple[str, str], tuple[str | None, str]] = {}
    for path, binary in tree.binaries.items():
        versions = [(name, v) for name, v in binary.version_needs if (path, name) in outside and v != "GLIBC_PRIVATE"]
        for name, version in sorted(versions, key=lambda need: _age(need[1])):
            if libraries.is_system(name, "linux"):
                code = "glibc-too-new" if libraries.is_glibc(name) else "libstdcxx-too-new"
                newest[path, code] = libraries.glibc_for(version), version
    return newest


def least_glibc(tree: Tree, loads: list[Load]) -> str | None:
    needed = [glibc for glibc, _ in newest_versions(tree, loads).values() if glibc != Glibc.ANY]
    return "unknown" if None in needed else max(filter(None, needed), key=numbers, default=None)


def _age(version: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return numbers(libraries.glibc_for(version) or "999"), numbers(version)


def _too_new(binary: Binary, path: str, code: str, version: str, machine: Machine) -> Finding:
    symbol = next((f"{symbol.name}@" for symbol in binary.imports if symbol.version == version), "")
    has = f"{describe(machine)} has glibc {machine.glibc}"
    if code == "glibc-too-new":
        remedy = (
            f"Build against a glibc {machine.glibc} sysroot, as gpuship's own toolchains do, or promise a newer one."
        )
        return error(code, path, f"{path} needs {symbol}{version}, and {has}.", remedy)
    message = f"{path} needs {symbol}{version}, and {has}, whose distributions have an older libstdc++ and libgcc."
    return error(code, path, message, "Bundle the compiler's runtime, or link it statically.")


def _platform(tree: Tree, path: str, binary: Binary, machine: Machine) -> Finding | None:
    runs_32_bit = binary.os == "windows" and binary.arch == "x86" and binary.kind == "program"
    os = machine.os or ("linux" if machine.glibc and binary.musl else None)
    if binary.kind == "static":
        return None
    if os not in (None, binary.os) or (machine.arch not in (None, binary.arch) and not runs_32_bit):
        built = f"{binary.os} on {binary.arch}"
    elif binary.musl and machine.glibc not in (None, Glibc.ABSENT):
        built = "musl, not glibc"
    else:
        return None
    # Wheels carry launchers for other platforms.
    report = warning if tree.form == "wheel" and binary.kind == "program" else error
    message = f"{path} is built for {built}, so it does not run on {describe(machine)}."
    return report("wrong-platform", path, message, "Build it with the target's compiler, or leave it out.")


def _search_path(tree: Tree, path: str, binary: Binary) -> Iterator[Finding]:
    entries, tag = (binary.runpath, "RUNPATH") if binary.runpath else (binary.rpath, "RPATH")
    remedy = "Use only paths that start with $ORIGIN. `gpuship bundle` rewrites them."
    if libraries.is_vendor(posixpath.basename(path)):
        return
    fixed = [entry for entry in entries if not origin_folders([entry], path)]
    if absolute := [entry for entry in fixed if entry.startswith("/")]:
        message = f"The {tag} of {path} names {', '.join(absolute)}, outside the release."
        yield warning("bad-search-path", path, message, remedy)
    if len(absolute) < len(fixed):
        message = f"The {tag} of {path} has an empty or relative entry, so it loads libraries from the current folder."
        yield (warning if tree.form == "wheel" else error)("bad-search-path", path, message, remedy)
