"""Findings about imported symbols: whether the library that would be loaded has each one."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuship.audit.linking import is_python
from gpuship.binaries.facts import Binary, Import
from gpuship.binaries.loader import Load, Loader, key
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries
from gpuship.records.audit import Finding, error, warning

# What each of the machine's libraries can supply. Any other may supply anything.
_SUPPLIES = {
    "libstdc++.so.6": r"_Z(N?K?S[a-z]|T[IVST]N?S[a-z]|T[IV]N10__cxx|NK?9__gnu_cxx"
    r"|[dn][alw]|T[IS]P?K?[a-z]$)|__(cxa|gxx)_",
    "libgcc_s.so.1": r"_Unwind_|__",
    "libcuda.so.1": r"cu[A-Z]",
    "libvulkan.so.1": r"vk[A-Z]",
}
_REBUILD = "Ship the library that it was linked against, or rebuild both together."
_MANGLING = {"?": "msvc", "_Z": "mingw"}
_MAX_FORWARDS = 16


def symbol_findings(tree: Tree, loader: Loader, loads: list[Load]) -> Iterator[Finding]:
    python, checked = is_python(tree), set[str]()
    for load in loads:
        by_importer: dict[str, dict[str, str | None]] = defaultdict(dict, {load.root: {}})
        for edge in load.edges:
            by_importer[edge.importer][edge.name] = edge.found
        for path, found in by_importer.items():
            # Many plugins may share one large library.
            if path in checked and tree.binaries[load.root].kind != "program":
                continue
            checked.add(path)
            if tree.binaries[path].os == "windows":
                yield from _windows(tree, loader, path, found)
            else:
                yield from _linux(tree, load, path, found, python=python)


def _linux(tree: Tree, load: Load, path: str, found: dict[str, str | None], *, python: bool) -> Iterator[Finding]:
    binary = tree.binaries[path]
    for library, version in binary.version_needs:
        file = found.get(library)
        if file and tree.binaries[file].versions and version not in tree.binaries[file].versions:
            names = [symbol.name for symbol in binary.imports if symbol.version == version]
            message = f"{path} needs {version} ({_some(names)}), which {file} lacks."
            yield error("symbol-missing", path, message, _REBUILD)
            return
    scope = [tree.binaries[file] for file in set(load.files.values())]
    unknown = {edge.name for each in (load, *load.hosts) for edge in each.edges if not edge.found}
    missing = [
        symbol
        for symbol in binary.imports
        if not symbol.optional
        and not _from_machine(symbol, found, unknown, python=python)
        and not any(_defines(other, symbol) for other in scope)
    ]
    if tree.binaries[load.root].kind != "program":
        # A plugin's host may have opened any other library of the release for all to use.
        others = [other for file, other in tree.binaries.items() if not _is_copy(file, found)]
        missing = [symbol for symbol in missing if not any(_defines(other, symbol) for other in others)]
    if missing:
        own = sorted(filter(None, found.values()))
        has_host = load.hosts or tree.binaries[load.root].kind == "program" or (own and not python)
        where = f"neither {', '.join(own)} nor any other library" if own else "no library"
        message = f"{path} imports {_some([symbol.name for symbol in missing])}, which {where} that is loaded defines."
        yield (error if has_host else warning)("symbol-missing", path, message, _REBUILD)


def _is_copy(file: str, found: dict[str, str | None]) -> bool:
    """Whether it is another copy of a library that is loaded, and so is shadowed."""
    return any(posixpath.basename(file).startswith(name) for name in found)


def _from_machine(symbol: Import, found: dict[str, str | None], unknown: set[str], *, python: bool) -> bool:
    if symbol.library:
        return not found.get(symbol.library)
    if symbol.name in libraries.glibc_symbols() or (python and symbol.name.startswith(("Py", "_Py"))):
        return True
    return any(re.match(_SUPPLIES.get(name, ""), symbol.name) for name in unknown if not libraries.is_glibc(name))


def _defines(binary: Binary, symbol: Import) -> bool:
    versions = binary.exports.get(symbol.name, ())
    return bool(versions) and (symbol.version is None or symbol.version in versions or "" in versions)


def _windows(tree: Tree, loader: Loader, path: str, found: dict[str, str | None]) -> Iterator[Finding]:
    binary = tree.binaries[path]
    for library, file in found.items():
        if file is None:
            continue
        imports = [symbol for symbol in binary.imports if symbol.library == library]
        crossing = [symbol.name for symbol in imports if _crosses(symbol.name, binary, tree.binaries[file])]
        if crossing:
            message = f"{path} imports the C++ name {_some(crossing)} from {file}, across MinGW and MSVC."
            yield error(
                "cxx-across-abi", path, message, 'Pass only extern "C" functions and plain structs between them.'
            )
        missing = [s for s in imports if s.name not in crossing and not _exported(tree, loader, file, s.name)]
        if missing:
            message = f"{path} imports {_some([symbol.name for symbol in missing])}, which {file} does not export."
            report = warning if all(symbol.optional for symbol in missing) else error
            yield report("symbol-missing", path, message, _REBUILD)


def _crosses(name: str, importer: Binary, exporter: Binary) -> bool:
    mangling = next((abi for prefix, abi in _MANGLING.items() if name.startswith(prefix)), None)
    return mangling is not None and len({mangling, importer.abi, exporter.abi} - {None}) > 1


def _exported(tree: Tree, loader: Loader, file: str, name: str) -> bool:
    for _ in range(_MAX_FORWARDS):
        binary = tree.binaries[file]
        forwarder = binary.exports.get(name, (None,))[0]
        if not forwarder:
            return forwarder is not None
        library, _, name = forwarder.rpartition(".")
        library = key(library, "windows")
        if libraries.is_system(library, "windows") or libraries.is_driver(library):
            return True
        file = next((path for path in loader.anywhere(library, binary) if path in tree.binaries), "")
        if not file:
            return False
    return False


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(name.replace("#", "ordinal #") for name in names[:3])
    return f"{shown} and {len(names) - 3} more" if len(names) > 3 else shown
