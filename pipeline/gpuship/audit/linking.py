"""Findings about libraries: whether each would be found, and whether it may be there."""

import posixpath
import re
from collections.abc import Iterator

from gpuship.binaries.loader import Edge, Load, Loader
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries
from gpuship.records.audit import Finding, error, warning

_WITH_PYTHON = re.compile(r"python3\d*t?\.dll|vcruntime140(_1)?\.dll|libpython3[\d.]*t?\.so.*", re.IGNORECASE)
_VISUAL_CPP = re.compile(r"(msvcp|vcruntime)140(_\w+)?\.dll", re.IGNORECASE)


def is_python(tree: Tree) -> bool:
    return tree.form == "wheel" or any(
        name.startswith("PyInit_") for binary in tree.binaries.values() for name in binary.exports
    )


def loader_for(tree: Tree, provides: tuple[str, ...]) -> Loader:
    python = is_python(tree)
    return Loader(
        tree, lambda name: libraries.is_provided(name, provides) or (python and bool(_WITH_PYTHON.match(name)))
    )


def library_findings(tree: Tree, loader: Loader, loads: list[Load]) -> Iterator[Finding]:
    loaded = {file for load in loads for edge in load.edges if (file := edge.found)}
    for load in loads:
        for edge in load.edges:
            if remedy := libraries.why_not_redistributable(edge.name):
                yield error("not-redistributable", edge.importer, f"{edge.importer} needs {edge.name}.", remedy)
            elif edge.found:
                yield from _found(tree, load, edge, edge.found)
            elif not edge.outside and not tree.corrupt.keys() & loader.anywhere(
                edge.name, tree.binaries[edge.importer]
            ):
                # With no program in the release, its user may open the libraries in an order that works.
                yield _not_found(tree, loader, edge, loaded if not load.hosts and _is_plugin(tree, load) else set())
    for path in (*tree.executable, *tree.links):
        name = posixpath.basename(path)
        if libraries.is_driver(name) and (path in tree.executable or tree.resolve(path) not in tree.executable):
            remedy = "Do not ship it: it must match the machine's own driver."
            yield error("driver-bundled", path, f"{path} belongs to the GPU driver.", remedy)
        elif remedy := libraries.why_not_redistributable(name):
            yield error("not-redistributable", path, f"{path} may not be shipped.", remedy)


def driver_findings(tree: Tree, loads: list[Load], machine: str) -> Iterator[Finding]:
    """For a machine with no GPU. A library that no program links is a backend, and may need the driver."""
    for load in loads:
        for edge in load.edges:
            if not _is_plugin(tree, load) and edge.outside and not edge.delayed and libraries.is_driver(edge.name):
                through = "" if edge.importer == load.root else f", through {edge.importer},"
                yield error(
                    "driver-linked",
                    edge.importer,
                    f"{load.root} needs{through} the driver's {edge.name} to start, which {machine} lacks.",
                    "Move the GPU code into a backend that is loaded at run time.",
                )


def _is_plugin(tree: Tree, load: Load) -> bool:
    return tree.binaries[load.root].kind != "program"


def _found(tree: Tree, load: Load, edge: Edge, found: str) -> Iterator[Finding]:
    importer, version = tree.binaries[edge.importer], tree.binaries[found].file_version
    if edge.beside_only:
        yield warning(
            "dll-not-searched",
            edge.importer,
            f"{edge.importer} needs {found}, but plain LoadLibrary looks beside {load.hosts[0].root}, not there.",
            "Put it beside the program, or load the backend with LOAD_WITH_ALTERED_SEARCH_PATH.",
        )
    is_runtime = _VISUAL_CPP.fullmatch(posixpath.basename(edge.importer))
    if _VISUAL_CPP.fullmatch(edge.name) and not is_runtime and version and version < importer.linker_version:
        have, needed = (f"{major}.{minor}" for major, minor in (version, importer.linker_version))
        message = f"{found} is version {have}, but {edge.importer} was linked by toolset {needed}."
        yield error("runtime-too-old", found, message, f"Ship the Visual C++ runtime {needed} or newer.")


def _not_found(tree: Tree, loader: Loader, edge: Edge, loaded_by_others: set[str]) -> Finding:
    importer, needs = tree.binaries[edge.importer], f"{edge.importer} needs {edge.name}"
    report = warning if edge.delayed else error
    for path in loader.anywhere(edge.name, importer):
        real = tree.resolve(path) or ""
        if (other := tree.binaries.get(real)) is None or other.kind == "static":
            message = f"{needs}, but {path} is not a library that loads."
            return report("library-missing", edge.importer, message, "If it was a link, ship a tar, which keeps links.")
        if (other.os, other.arch) != (importer.os, importer.arch):
            message = f"{needs} for {importer.arch}, but {path} is for {other.os} on {other.arch}."
            return report("wrong-platform", path, message, "Ship the library that was built for this target.")
        relative = posixpath.relpath(f"/{posixpath.dirname(path)}", f"/{posixpath.dirname(edge.importer)}")
        remedy = f"Add $ORIGIN/{relative} to its RUNPATH, and spell the name alike.".replace("/. ", " ")
        remedy = "Put it in the program's folder." if importer.os == "windows" else remedy
        report = warning if tree.form == "wheel" or real in loaded_by_others else report
        return report("library-not-found", edge.importer, f"{needs}, but the loader does not look at {path}.", remedy)
    if package := _supplier(tree, edge):
        message = f"{needs}, which the wheel leaves to {package}."
        return warning("library-from-dependency", edge.importer, message, "Load it before this file is imported.")
    remedy = "Ship it beside the file, or list it in `supports.provides` if every machine has it."
    return report(
        "library-missing", edge.importer, f"{needs}, which is not in the release or on a bare machine.", remedy
    )


def _supplier(tree: Tree, edge: Edge) -> str | None:
    if libraries.is_vendor(edge.name) and tree.form == "wheel":
        # They are too large for a wheel, so by custom it takes them from NVIDIA's wheels or the user's toolkit.
        return "NVIDIA's packages"
    if libraries.family_of(edge.name):
        return None
    needed = [name.lower().removeprefix("lib") for name in tree.binaries[edge.importer].needed]
    return next((name for name in tree.requires if name and any(n.startswith(name) for n in needed)), None)
