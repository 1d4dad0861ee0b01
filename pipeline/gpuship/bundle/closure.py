"""Follows a part's imports to the end, and says which libraries must be added, and where."""

import posixpath
import re
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuship import events
from gpuship.binaries.facts import Binary, BinaryKind
from gpuship.binaries.formats import format_for
from gpuship.binaries.read import read_binary
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries
from gpuship.compat.libraries import LibraryFamily
from gpuship.compat.systems import system_of
from gpuship.errors import BundleError
from gpuship.records.plan import PartBuild
from gpuship.records.target import PackKind
from gpuship.toolchains.toolchain import Toolchain


@dataclass(frozen=True)
class Library:
    name: str
    source: Path
    binary: Binary

    @property
    def family(self) -> LibraryFamily:
        """One that the tables do not know is a family by itself."""
        known = libraries.family_of(self.name)
        return known or LibraryFamily(libraries.stem(self.name), PackKind.RUNTIME, re.escape(self.name))

    def opened_at_run_time(self) -> list[str]:
        pattern = self.family.loads
        if pattern is None:
            return []
        return sorted(file.name for file in self.source.parent.iterdir() if re.fullmatch(pattern, file.name))


@dataclass(frozen=True)
class OwnNames:
    """Of the project's files. One of the same name on the builder must not be taken."""

    shipped: Collection[str]  # by the part, or by one that it needs
    built: Collection[str]  # by the part, perhaps for another to ship


def added_libraries(part: PartBuild, shipped: Tree, own_names: OwnNames, toolchain: Toolchain) -> list[Library]:
    """An import that is found nowhere is the audit's to report."""
    supply = _Supply(part, own_names, toolchain)
    waiting = deque(name for binary in shipped.binaries.values() for name in binary.libraries)
    for entry in part.shipping.loads:
        waiting += supply.files_meant_by(entry)
    added: dict[str, Library] = {}
    while waiting:
        name = waiting.popleft()
        if supply.key(name) in added or not supply.must_bundle(name):
            continue
        if library := supply.find(name):
            added[supply.key(name)] = library
            waiting += library.binary.needed
            waiting += library.opened_at_run_time()
    return list(added.values())


def runtime_folders(part: PartBuild, shipped: Tree, needed: Sequence[Tree]) -> list[str]:
    """The folders of the release that get the added libraries."""
    system = system_of(part.platform.os)
    if not system.libraries_beside_programs:
        return [system.library_folder]
    if beside_programs := _folders_with(BinaryKind.PROGRAM, [shipped, *needed]):
        return beside_programs
    # With no program in sight, a backend's is beside the libraries that the backend needs,
    # and a plain library is opened with its own folder searched.
    trees = needed if part.shipping.optional else [shipped]
    return _folders_with(BinaryKind.LIBRARY, trees) or [system.library_folder]


def _folders_with(kind: BinaryKind, trees: Sequence[Tree]) -> list[str]:
    return sorted({posixpath.dirname(path) for tree in trees for path in tree.of_kind(kind)})


class _Supply:
    """The libraries in a part's toolchain."""

    def __init__(self, part: PartBuild, own_names: OwnNames, toolchain: Toolchain) -> None:
        self.key = format_for(part.platform.os).library_key
        self._part = part
        self._shipped = set(map(self.key, own_names.shipped))
        self._own = self._shipped | set(map(self.key, own_names.built))
        self._folders = toolchain.library_folders
        self._libs_folder = toolchain.libs_folder

    def must_bundle(self, name: str) -> bool:
        if self.key(name) in self._own or libraries.is_provided(name, self._part.shipping.provides):
            return False
        if libraries.is_driver(name) or libraries.why_not_redistributable(name):
            return False
        family = libraries.family_of(name)
        if family and family.bundled:
            return True
        return not libraries.is_system(name, self._part.platform.os) or self._is_newer_than_a_machines(name)

    def _is_newer_than_a_machines(self, name: str) -> bool:
        """Machines have a zlib, but may lack functions of the one from `libs` that the part was linked with."""
        if self._libs_folder is None or libraries.must_be_the_machines(name):
            return False
        return (self._libs_folder / name).exists()

    def find(self, name: str) -> Library | None:
        platform = self._part.platform
        for folder in self._folders_for(name):
            for file in filter(Path.is_file, self._namesakes(folder, name)):
                binary = read_binary(file)
                if binary and binary.is_for(platform.os, platform.arch):
                    return Library(file.name, file, binary)
        return None

    def files_meant_by(self, entry: str) -> list[str]:
        """An entry of `loads` is a file's name, or a family's, such as nvrtc. One that will not ship gets a word."""
        names = self._family_meant_by(entry) or [entry]
        for name in names:
            if not self.must_bundle(name):
                self._say_why_not(name)
            elif not self.find(name):
                raise BundleError(
                    f"{self._part.id} loads {name}, which its toolchain does not have.",
                    "Name the file as it is opened, and add its conda-forge package to the part's `libs`.",
                )
        return names

    def _family_meant_by(self, entry: str) -> list[str]:
        if not self.must_bundle(entry) or self.find(entry):
            return []
        family_name = entry.lower().removeprefix("lib")
        for folder in self._folders:
            if names := _family_in(folder, family_name):
                return names
        return []

    def _say_why_not(self, name: str) -> None:
        loads = f"{self._part.id} loads {name}"
        if self.key(name) in self._shipped:
            return
        if remedy := libraries.why_not_redistributable(name):
            raise BundleError(f"{loads}, which may not be shipped.", remedy)
        if self.key(name) in self._own:
            events.warn(f"{loads}, which it builds and does not ship. Unless another part does, add it to `files`.")
        elif libraries.is_driver(name):
            events.note(f"{loads}, which is not shipped, since it comes with the GPU's driver.")
        elif libraries.is_provided(name, self._part.shipping.provides):
            events.note(f"{loads}, which is not shipped, since `provides` leaves it to the machine.")
        else:
            events.note(f"{loads}, which is not shipped, since every promised machine has it.")

    def _folders_for(self, name: str) -> list[Path]:
        """A compiler brings its own zlib and zstd, which the part was not linked with."""
        if self._libs_folder and not libraries.family_of(name):
            return [self._libs_folder, *self._folders]
        return self._folders

    def _namesakes(self, folder: Path, name: str) -> list[Path]:
        if system_of(self._part.platform.os).ignores_case:
            return [file for file in folder.glob("*") if self.key(file.name) == self.key(name)]
        return [folder / name]


def _family_in(folder: Path, family_name: str) -> list[str]:
    names = []
    for file in sorted(folder.glob("*")):
        family = libraries.family_of(file.name)
        is_variant = ".alt" in file.name  # a second build of the same library, which nothing loads by default
        if family is None or family.name != family_name or is_variant:
            continue
        if binary := read_binary(file):
            names.append(binary.soname or file.name)
    return names
