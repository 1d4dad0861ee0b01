"""Which of a PE file's imports are missing. Each import names the DLL that must export it."""

from collections.abc import Iterator

from gpuship.binaries.facts import Abi, Binary
from gpuship.binaries.format import REBUILD, Linkage, some_symbols
from gpuship.compat import libraries
from gpuship.records.audit import Finding, error, finding
from gpuship.records.machine import Os

_MANGLING = {"?": Abi.MSVC, "_Z": Abi.MINGW}  # how each starts a C++ name
_MAX_FORWARDS = 16


def dll_key(name: str) -> str:
    """Windows matches names without case, and adds .dll to one with no extension."""
    if "." in name:
        return name.lower()
    return f"{name.lower()}.dll"


def symbol_findings(linkage: Linkage) -> Iterator[Finding]:
    for library, file in linkage.libraries.items():
        if file is not None:
            yield from _findings_against(linkage, library, file)


def _findings_against(linkage: Linkage, library: str, file: str) -> Iterator[Finding]:
    path = linkage.path
    crossing = []
    missing = []
    for symbol in linkage.binary.imports:
        if symbol.library != library:
            continue
        if _crosses_abis(symbol.name, linkage.binary, linkage.binaries[file]):
            crossing.append(symbol.name)
        elif not _is_exported(linkage, file, symbol.name):
            missing.append(symbol)
    if crossing:
        message = f"{path} imports the C++ name {some_symbols(crossing)} from {file}, across MinGW and MSVC."
        yield error("cxx-across-abi", path, message, 'Pass only extern "C" functions and plain structs between them.')
    if missing:
        message = f"{path} imports {some_symbols([symbol.name for symbol in missing])}, which {file} does not export."
        is_required = any(not symbol.optional for symbol in missing)
        yield finding("symbol-missing", path, message, REBUILD, is_error=is_required)


def _crosses_abis(name: str, importer: Binary, exporter: Binary) -> bool:
    for prefix, abi in _MANGLING.items():
        if name.startswith(prefix):
            return importer.abi not in (None, abi) or exporter.abi not in (None, abi)
    return False


def _is_exported(linkage: Linkage, file: str, name: str) -> bool:
    """An export may be a forwarder, DLL.NAME, to an export of another DLL."""
    for _ in range(_MAX_FORWARDS):
        binary = linkage.binaries[file]
        if name not in binary.exports:
            return False
        forwarder = binary.exports[name][0]
        if not forwarder:
            return True
        library, _, name = forwarder.rpartition(".")
        library = dll_key(library)
        if libraries.is_system(library, Os.WINDOWS) or libraries.is_driver(library):
            return True
        files = [path for path in linkage.namesakes(library, binary) if path in linkage.binaries]
        if not files:
            return False
        file = files[0]
    return False
