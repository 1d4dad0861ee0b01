"""Finds the licence texts of a library that is bundled."""

import json
import shutil
from pathlib import Path

from gpuship.work import process

_LICENCE_NAMES = ("EULA*", "LICENSE*", "License*", "COPYING*")
_NOT_PLAIN_TEXT = (".DOCX", ".RTF")
_TOOLKIT_DEPTH = 4  # as in TOOLKIT/targets/x86_64-linux/lib/LIBRARY


def licence_files(library: Path) -> dict[str, Path]:
    """By the name that each gets in the pack. Empty where none is found."""
    real = library.resolve()
    for folder in real.parents:
        if (folder / "conda-meta").is_dir():
            return _from_conda_package(folder, real) or _gcc_runtime_exception(folder)
        for metadata in folder.glob("*.dist-info"):
            if real.name in _read(metadata / "RECORD"):
                return _from_wheel(metadata)
    return _from_debian(real) or _from_toolkit(real)


def _from_conda_package(prefix: Path, library: Path) -> dict[str, Path]:
    name = library.relative_to(prefix).as_posix()
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        text = _read(record)
        if f'"{name}"' not in text:
            continue
        folder = Path(json.loads(text)["extracted_package_dir"], "info", "licenses")
        files = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix not in _NOT_PLAIN_TEXT]
        if files:
            return {path.relative_to(folder).as_posix(): path for path in files}
    return {}


def _gcc_runtime_exception(prefix: Path) -> dict[str, Path]:
    """GCC's packages install their licence in the prefix."""
    copies = sorted(prefix.glob("**/share/licenses/**/RUNTIME.LIBRARY.EXCEPTION"))
    if not copies:
        return {}
    return {copies[0].name: copies[0]}


def _from_wheel(metadata: Path) -> dict[str, Path]:
    return {path.name: path for name in _LICENCE_NAMES for path in sorted(metadata.rglob(name))}


def _from_debian(library: Path) -> dict[str, Path]:
    if not shutil.which("dpkg-query"):
        return {}
    # /lib leads to /usr/lib, and a package may list its files under either.
    for path in (str(library), str(library).removeprefix("/usr")):
        result = process.run(["dpkg-query", "--search", path])
        package = result.output.partition(":")[0]
        licence = Path("/usr/share/doc", package, "copyright")
        if result.status == 0 and licence.is_file():
            return {licence.name: licence.resolve()}
    return {}


def _from_toolkit(library: Path) -> dict[str, Path]:
    """An installed toolkit keeps its licence at its root."""
    for folder in library.parents[:_TOOLKIT_DEPTH]:
        files = [path for name in _LICENCE_NAMES for path in sorted(folder.glob(name)) if path.is_file()]
        if files:
            return {path.name: path for path in files}
    return {}


def _read(path: Path) -> str:
    if not path.is_file():
        return ""
    return path.read_text("utf-8")
