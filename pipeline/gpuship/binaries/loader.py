"""Simulates glibc's loader and Windows' on a bare machine."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from gpuship.binaries.facts import Binary
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries

_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")
_LIB = re.compile(r"\$(LIB\b|\{LIB\})")


@dataclass(frozen=True)
class Edge:
    """One file's need of one library."""

    importer: str
    name: str
    found: str | None  # the file in the tree that would be loaded
    outside: bool = False  # the machine has it
    delayed: bool = False
    beside_only: bool = False  # found in the backend's own folder, which plain LoadLibrary does not search


@dataclass
class Load:
    """What loading one program, or opening one library, brings in."""

    root: str
    files: dict[str, str] = field(default_factory=dict)  # each name that is loaded: its file
    edges: list[Edge] = field(default_factory=list)
    hosts: "Sequence[Load]" = ()  # the programs that may have opened the root


def origin_folders(entries: Sequence[str], path: str) -> list[str]:
    """The entries of a search path that move with the file, as folders of the tree."""
    origin = posixpath.dirname(path) or "."
    moving = (_ORIGIN.sub(lambda _: origin, entry) for entry in entries if _ORIGIN.match(entry))
    return list(dict.fromkeys(_LIB.sub(lib, entry) for entry in moving for lib in ("lib64", "lib")))


def key(name: str, os: str | None) -> str:
    """Windows matches names without case, and adds .dll to one with no extension."""
    return name if os != "windows" else name.lower() if "." in name else f"{name.lower()}.dll"


class Loader:
    def __init__(self, tree: Tree, machine_has: Callable[[str], bool] = lambda name: False) -> None:
        self._tree, self._machine_has = tree, machine_has
        self._any_case = {path.lower(): path for path in (*tree.executable, *tree.links)}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in self._any_case.values():
            self._by_name[posixpath.basename(path).lower()].append(path)

    def load_all(self) -> list[Load]:
        """Each program, then each library that nothing links, as those programs would open it."""
        binaries = self._tree.binaries
        programs = [self.load(path) for path, binary in binaries.items() if binary.kind == "program"]
        loads, reached = list(programs), {file for load in programs for file in load.files.values()}
        named = {name.lower() for binary in binaries.values() for name in binary.needed}

        def is_named(path: str) -> bool:
            return (binaries[path].soname or posixpath.basename(path)).lower() in named

        for path in sorted((path for path in binaries if binaries[path].kind == "library"), key=is_named):
            if path not in reached:
                hosts = [load for load in programs if self._fits(load.root, binaries[path])]
                loads.append(self.load(path, hosts if self._tree.form != "wheel" else ()))
                reached.update(loads[-1].files.values())
        return loads

    def load(self, root: str, hosts: Sequence[Load] = ()) -> Load:
        first = self._tree.binaries[root]
        load = Load(root, {name: file for host in hosts for name, file in host.files.items()}, hosts=hosts)
        load.files[key(first.soname or posixpath.basename(root), first.os)] = root
        queue = [(root, root, [folder for host in hosts for folder in self._inheritable(host.root, host.root)])]
        for path, opened_as, inherited in queue:
            binary = self._tree.binaries[path]
            inherited = self._inheritable(path, opened_as) + inherited
            for name in (*binary.needed, *binary.delayed):
                is_new = key(name, binary.os) not in load.files
                folders = origin_folders(binary.runpath, opened_as) if binary.runpath else inherited
                edge, as_found = self._edge(load, path, name, folders)
                load.edges.append(edge)
                if edge.found and is_new:
                    load.files[key(name, binary.os)] = edge.found
                    load.files.setdefault(self._tree.binaries[edge.found].soname or edge.found, edge.found)
                    queue.append((edge.found, as_found, inherited))
        return load

    def anywhere(self, name: str, importer: Binary) -> list[str]:
        """Every file of this name in the tree, whether the loader would find it or not."""
        return self._by_name.get(posixpath.basename(key(name, importer.os)).lower(), [])

    def _edge(self, load: Load, importer: str, name: str, folders: list[str]) -> tuple[Edge, str]:
        binary = self._tree.binaries[importer]
        delayed, system = name not in binary.needed, libraries.is_system(name, binary.os or "")
        if loaded := load.files.get(key(name, binary.os)):
            return Edge(importer, name, loaded, delayed=delayed), loaded
        if binary.os == "windows":
            # Known DLLs and API sets come from the system, even where the program's folder has a copy.
            candidates = iter(()) if system else self._windows_candidates(load, name, binary)
        else:
            paths = origin_folders([name], importer) if "/" in name else [f"{folder}/{name}" for folder in folders]
            candidates = ((path, False) for path in paths)
        for path, beside_only in candidates:
            real = self._tree.resolve(path)
            if real and self._fits(real, binary):
                return Edge(importer, name, real, delayed=delayed, beside_only=beside_only), path
        outside = system or libraries.is_driver(name) or self._machine_has(name)
        return Edge(importer, name, None, outside, delayed), ""

    def _windows_candidates(self, load: Load, name: str, importer: Binary) -> Iterator[tuple[str, bool]]:
        for owner in (*(host.root for host in load.hosts), load.root):
            path = posixpath.join(posixpath.dirname(owner), key(name, "windows")).lower()
            if path in self._any_case:
                yield self._any_case[path], bool(load.hosts) and owner == load.root
        if self._tree.form == "wheel":  # its Python code adds folders with os.add_dll_directory
            yield from ((path, False) for path in self.anywhere(name, importer))

    def _inheritable(self, path: str, opened_as: str) -> list[str]:
        """RPATH serves a file's whole subtree. RUNPATH turns it off, and serves only the file itself."""
        binary = self._tree.binaries[path]
        return [] if binary.runpath else origin_folders(binary.rpath, opened_as)

    def _fits(self, path: str, importer: Binary) -> bool:
        found = self._tree.binaries.get(path)
        return found is not None and found.kind != "static" and (found.os, found.arch) == (importer.os, importer.arch)
