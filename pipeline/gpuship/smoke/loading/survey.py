"""Which libraries to load so that each is loaded once, and what each of those needs."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuship.binaries.facts import Binary, BinaryKind
from gpuship.binaries.loader import Loader
from gpuship.binaries.loads import Load
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries
from gpuship.compat.tables import table
from gpuship.records.target import Target
from gpuship.smoke.room import glibc

_DRIVER_FUNCTION = re.compile(r"(cu|nvml|vk|Nv)[A-Z].*|cuvid.*")
_PYTHON = re.compile(r"python3\d*t?\.dll|libpython3[\d.]*t?\.so.*", re.IGNORECASE)


@dataclass(frozen=True)
class Library:
    path: str
    files: tuple[str, ...]  # all that loading it brings in, itself too
    folders: tuple[str, ...]  # where the programs that open it would have the loader look
    drivers: Mapping[str, tuple[str, ...]]  # each of the driver's libraries that it links: the functions taken from it
    left_to_machine: tuple[str, ...]
    is_linked: bool  # by a program of the release
    is_plugin: bool  # the release has programs, and none links it


@dataclass(frozen=True)
class Survey:
    libraries: tuple[Library, ...]


def survey(tree: Tree, target: Target) -> Survey:
    loader = Loader(tree)
    fitting = {path: each for path, each in tree.binaries.items() if (each.os, each.arch) == (target.os, target.arch)}
    programs = [loader.load(path) for path, binary in fitting.items() if binary.kind == BinaryKind.PROGRAM]
    loads = [loader.load(path) for path, binary in fitting.items() if binary.kind == BinaryKind.LIBRARY]
    all_folders = sorted({posixpath.dirname(load.root) for load in loads})
    chosen: list[Library] = []
    reached: set[str] = set()
    # One that brings in others comes before them.
    for load in sorted(loads, key=lambda load: (-len(load.files), load.root)):
        if load.root not in reached:
            library = _described(tree, target, load, programs, all_folders)
            chosen.append(library)
            # What waits for a library of the machine may never be loaded, so it vouches for no other.
            if not library.left_to_machine:
                reached.update(library.files)
    return Survey(tuple(chosen))


def _described(tree: Tree, target: Target, load: Load, programs: Sequence[Load], all_folders: Sequence[str]) -> Library:
    files = _without_delayed(load)
    outside = [edge.name for edge in load.edges if not edge.found and not edge.delayed and edge.importer in files]
    binaries = [tree.binaries[file] for file in files]
    is_linked = any(load.root in program.files.values() for program in programs)
    return Library(
        path=load.root,
        files=tuple(files),
        folders=tuple(dict.fromkeys([*map(posixpath.dirname, files), *all_folders])),
        drivers={name: _functions_from(name, binaries) for name in outside if libraries.is_driver(name)},
        left_to_machine=tuple(dict.fromkeys(name for name in outside if _is_machines_own(name, target))),
        is_linked=is_linked,
        is_plugin=bool(programs) and not is_linked,
    )


def _without_delayed(load: Load) -> list[str]:
    files = [load.root]
    for edge in load.edges:
        if edge.found and not edge.delayed and edge.importer in files and edge.found not in files:
            files.append(edge.found)
    return files


def _functions_from(driver: str, binaries: Sequence[Binary]) -> tuple[str, ...]:
    """An ELF file does not say which library a function is from, so there its name has to tell."""
    functions = set()
    for symbol in (symbol for binary in binaries for symbol in binary.imports):
        is_by_name = symbol.library is None and _DRIVER_FUNCTION.fullmatch(symbol.name)
        if is_by_name or (symbol.library or "").lower() == driver.lower():
            functions.add(symbol.name)
    return tuple(sorted(functions))


def _is_machines_own(name: str, target: Target) -> bool:
    """Only those that some machines lack."""
    is_desktop = name in table("libraries")["linux"] and name not in glibc.LIBRARY_NAMES
    return is_desktop or libraries.is_provided(name, target.supports.provides) or bool(_PYTHON.fullmatch(name))
