"""Follows a part's imports to the end, and says which libraries must be added, and where."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuship.binaries.facts import Binary
from gpuship.binaries.loader import key
from gpuship.binaries.read import read_binary
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries
from gpuship.errors import BundleError
from gpuship.records.plan import PartBuild


@dataclass(frozen=True)
class Library:
    name: str
    source: Path
    binary: Binary

    @property
    def family(self) -> libraries.LibraryFamily:
        stem = re.split(r"\.so|\.dll", self.name, flags=re.IGNORECASE)[0]
        return libraries.family_of(self.name) or libraries.LibraryFamily(stem, "runtime", "")


def added_libraries(part: PartBuild, shipped: Tree, own_names: set[str], folders: Sequence[Path]) -> list[Library]:
    """`own_names` are the project's files, here or in another part. What is found nowhere is the audit's to report."""
    os, found = part.platform.os, dict[str, Library]()
    queue = [name for binary in shipped.binaries.values() for name in (*binary.needed, *binary.delayed)]
    queue += [name for wanted in part.shipping.loads for name in _loaded(part, wanted, own_names, folders)]
    for name in queue:
        is_new = key(name, os) not in found and key(name, os) not in own_names
        if is_new and _must_bundle(part, name) and (library := _find(part, name, folders)):
            found[key(name, os)] = library
            queue += library.binary.needed
            if opens := library.family.loads:
                queue += sorted(file.name for file in library.source.parent.iterdir() if re.fullmatch(opens, file.name))
    return list(found.values())


def runtime_folders(part: PartBuild, shipped: Tree, needed: Sequence[Tree]) -> list[str]:
    """Windows looks for every DLL's imports in the program's folder, wherever that DLL is."""
    if part.platform.os == "linux":
        return ["lib"]

    def folders(trees: Sequence[Tree], kind: str) -> list[str]:
        paths = (path for tree in trees for path, binary in tree.binaries.items() if binary.kind == kind)
        return sorted(set(map(posixpath.dirname, paths)))

    # With no program in sight, a backend's is in bin/, and a plain library is opened with its own folder searched.
    programs = folders([shipped, *needed], "program")
    return programs or folders(needed if part.shipping.optional else [shipped], "library") or ["bin"]


def _must_bundle(part: PartBuild, name: str) -> bool:
    family = libraries.family_of(name)
    is_system = libraries.is_system(name, part.platform.os) and not (family and family.bundled)
    left_out = libraries.is_driver(name) or libraries.why_not_redistributable(name)
    return not is_system and not left_out and not libraries.is_provided(name, part.shipping.provides)


def _loaded(part: PartBuild, wanted: str, own_names: set[str], folders: Sequence[Path]) -> Iterator[str]:
    """An entry of `loads` is a file's name, or a family's, such as nvrtc."""
    if key(wanted, part.platform.os) in own_names or not _must_bundle(part, wanted) or _find(part, wanted, folders):
        yield wanted
        return
    family = next((each for each in libraries.families() if each.name == wanted.lower().removeprefix("lib")), None)
    for folder in folders if family else ():
        files = [file for file in sorted(folder.glob("*")) if libraries.family_of(file.name) == family]
        if binaries := [(file, binary) for file in files if ".alt" not in file.name and (binary := read_binary(file))]:
            yield from (binary.soname or file.name for file, binary in binaries)
            return
    raise BundleError(
        f"{part.id} loads {wanted}, which its toolchain does not have.",
        "Name the file as it is opened, and add its conda-forge package to the part's `libs`.",
    )


def _find(part: PartBuild, name: str, folders: Sequence[Path]) -> Library | None:
    os = part.platform.os
    for folder in folders:
        files = [folder / name] if os == "linux" else [f for f in folder.glob("*") if key(f.name, os) == key(name, os)]
        for file in filter(Path.is_file, files):
            binary = read_binary(file)
            if binary and (binary.os, binary.arch) == (os, part.platform.arch):
                return Library(file.name, file, binary)
    return None
