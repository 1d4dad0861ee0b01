"""Finds the licence texts of a library that is bundled."""

import json
import shutil
from pathlib import Path

from gpuship.work import process

_NAMES = ("EULA*", "LICENSE*", "License*", "COPYING*")


def licence_files(library: Path) -> dict[str, Path]:
    """By the name that each gets in the pack. Empty where none is found."""
    real = library.resolve()
    for folder in real.parents:
        if (folder / "conda-meta").is_dir():
            return _from_conda(folder, real)
        if records := [path for path in folder.glob("*.dist-info") if real.name in _read(path / "RECORD")]:
            return {path.name: path for name in _NAMES for path in sorted(records[0].rglob(name))}
    return _from_debian(real) or _beside(real)


def _from_conda(prefix: Path, library: Path) -> dict[str, Path]:
    name = library.relative_to(prefix).as_posix()
    for text in map(_read, sorted((prefix / "conda-meta").glob("*.json"))):
        if f'"{name}"' in text:
            package = json.loads(text)
            folder = Path(package["extracted_package_dir"], "info", "licenses")
            texts = [
                path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix not in (".DOCX", ".RTF")
            ]
            if texts:
                return {path.relative_to(folder).as_posix(): path for path in texts}
    # GCC's packages install theirs in the prefix.
    return {path.name: path for path in sorted(prefix.glob("**/share/licenses/**/RUNTIME.LIBRARY.EXCEPTION"))[:1]}


def _from_debian(library: Path) -> dict[str, Path]:
    for path in (str(library), str(library).removeprefix("/usr")) if shutil.which("dpkg-query") else ():
        result = process.run(["dpkg-query", "--search", path])
        text = Path("/usr/share/doc", result.output.partition(":")[0], "copyright")
        if result.status == 0 and text.is_file():
            return {text.name: text.resolve()}
    return {}


def _beside(library: Path) -> dict[str, Path]:
    """An installed toolkit keeps its licence at its root."""
    for folder in library.parents[:4]:
        if texts := [path for name in _NAMES for path in sorted(folder.glob(name)) if path.is_file()]:
            return {path.name: path for path in texts}
    return {}


def _read(path: Path) -> str:
    return path.read_text("utf-8") if path.is_file() else ""
