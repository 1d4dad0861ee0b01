"""Simulates a system's loader on a bare machine. Where it looks is each `BinaryFormat`'s to say."""

import posixpath
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from gpuship.binaries.facts import Binary, BinaryKind
from gpuship.binaries.format import Importer, Search
from gpuship.binaries.formats import format_of
from gpuship.binaries.loads import Edge, Load
from gpuship.binaries.tree import Tree
from gpuship.compat import libraries


class Loader:
    def __init__(self, tree: Tree, machine_has: Callable[[str], bool] = lambda name: False) -> None:
        self._tree = tree
        self._machine_has = machine_has
        self._by_name: dict[str, list[str]] = defaultdict(list)
        one_for_each_spelling = {path.lower(): path for path in tree.paths}
        for path in one_for_each_spelling.values():
            self._by_name[posixpath.basename(path).lower()].append(path)

    def load_all(self) -> list[Load]:
        """Each program, then each library that nothing links, as those programs would open it."""
        programs = [self.load(path) for path in self._tree.of_kind(BinaryKind.PROGRAM)]
        loads = list(programs)
        reached = {file for load in programs for file in load.files.values()}
        for path in self._libraries_outermost_first():
            if path not in reached:
                load = self.load(path, self._hosts_of(path, programs))
                loads.append(load)
                reached.update(load.files.values())
        return loads

    def load(self, root: str, hosts: Sequence[Load] = ()) -> Load:
        load = Load(root, hosts=hosts)
        binary = self._tree.binaries[root]
        if binary.kind == BinaryKind.STATIC:
            return load
        binary_format = format_of(binary)
        inherited = []
        for host in hosts:
            load.files |= host.files
            inherited += binary_format.handed_down(self._tree.binaries[host.root], host.root)
        load.files[binary_format.library_key(self._own_name(root))] = root
        waiting = deque([self._importer(root, root, inherited)])
        while waiting:
            importer = waiting.popleft()
            for name in importer.binary.libraries:
                if newly_loaded := self._link(load, importer, name):
                    waiting.append(newly_loaded)
        return load

    def anywhere(self, name: str, importer: Binary) -> list[str]:
        """Every file of this name in the tree, whether the loader would find it or not."""
        key = format_of(importer).library_key(name)
        return self._by_name.get(posixpath.basename(key).lower(), [])

    def _libraries_outermost_first(self) -> list[str]:
        needed = {name.lower() for binary in self._tree.binaries.values() for name in binary.needed}
        return sorted(self._tree.of_kind(BinaryKind.LIBRARY), key=lambda path: self._own_name(path).lower() in needed)

    def _hosts_of(self, library: str, programs: Sequence[Load]) -> list[Load]:
        if self._tree.is_wheel:  # Python opens its libraries
            return []
        return [load for load in programs if self._fits(load.root, self._tree.binaries[library])]

    def _own_name(self, path: str) -> str:
        return self._tree.binaries[path].soname or posixpath.basename(path)

    def _importer(self, path: str, opened_as: str, inherited: Sequence[str]) -> Importer:
        binary = self._tree.binaries[path]
        handed_down = format_of(binary).handed_down(binary, opened_as)
        return Importer(path, binary, opened_as, [*handed_down, *inherited])

    def _link(self, load: Load, importer: Importer, name: str) -> Importer | None:
        """Adds the edge for one library. Returns that library, if it was not loaded yet."""
        binary_format = format_of(importer.binary)
        key = binary_format.library_key(name)
        edge = Edge(importer.path, name, load.files.get(key), delayed=name not in importer.binary.needed)
        if edge.found:
            load.edges.append(edge)
            return None
        search = Search(name, importer, load, self.anywhere(name, importer.binary), self._tree.is_wheel)
        for candidate in binary_format.candidates(search):
            file = self._tree.resolve(candidate.path)
            if file and self._fits(file, importer.binary):
                load.edges.append(replace(edge, found=file, beside_only=candidate.beside_only))
                load.files[key] = file
                load.files.setdefault(self._tree.binaries[file].soname or file, file)
                return self._importer(file, candidate.path, importer.inherited)
        load.edges.append(replace(edge, outside=self._is_on_machine(name, binary_format.os)))
        return None

    def _is_on_machine(self, name: str, os: str) -> bool:
        return libraries.is_system(name, os) or libraries.is_driver(name) or self._machine_has(name)

    def _fits(self, path: str, importer: Binary) -> bool:
        found = self._tree.binaries.get(path)
        if found is None or found.kind == BinaryKind.STATIC:
            return False
        return found.is_for(importer.os, importer.arch)
