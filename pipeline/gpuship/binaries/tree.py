"""A release's files, as a loader would see them once unpacked."""

import os
import posixpath
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from gpuship.binaries.facts import Binary
from gpuship.binaries.gpu import GpuFacts
from gpuship.binaries.read import read_with_gpu
from gpuship.errors import CorruptBinaryError
from gpuship.host.digests import walk

# A part's list of the libraries that it leaves to the machine, which tells `check` that this was meant.
PROVIDES_FOLDER, PROVIDES_SUFFIX = "share/gpuship/", ".provides"
_MAX_LINKS = 40  # as in Linux


@dataclass
class Tree:
    executable: dict[str, bool] = field(default_factory=dict)  # every file
    links: dict[str, str] = field(default_factory=dict)
    binaries: dict[str, Binary] = field(default_factory=dict)
    gpu: dict[str, GpuFacts] = field(default_factory=dict)
    corrupt: dict[str, CorruptBinaryError] = field(default_factory=dict)
    form: str = "folder"  # "folder", "file", "tar", "zip", "wheel"
    requires: tuple[str, ...] = ()  # a wheel's dependencies
    provides: tuple[str, ...] = ()

    def read_provides(self, content: IO[bytes]) -> None:
        self.provides += tuple(content.read(1 << 16).decode(errors="replace").split())

    def add(self, name: str, content: Path | None, *, executable: bool) -> None:
        self.executable[name] = executable
        try:
            if found := content and read_with_gpu(content, posixpath.basename(name)):
                self.binaries[name], self.gpu[name] = found
        except CorruptBinaryError as error:
            self.corrupt[name] = error

    def add_from_disk(self, name: str, path: Path) -> None:
        if is_provides(name):
            with path.open("rb") as content:
                self.read_provides(content)
        # Windows keeps no exec bits, so there they cannot be missed.
        self.add(name, path, executable=os.name == "nt" or bool(path.stat().st_mode & 0o111))

    def resolve(self, path: str) -> str | None:
        """The path with every link followed. None for a loop or an absolute link."""
        done: list[str] = []
        pending, followed = path.split("/"), 0
        while pending:
            step = pending.pop(0)
            if step == ".." and done and done[-1] != "..":
                done.pop()
            elif step not in ("", "."):
                done.append(step)
                if (target := self.links.get("/".join(done))) is not None:
                    followed += 1
                    if target.startswith("/") or followed > _MAX_LINKS:
                        return None
                    done.pop()
                    pending[:0] = target.split("/")
        return "/".join(done)


def is_provides(name: str) -> bool:
    return PROVIDES_FOLDER in name and name.endswith(PROVIDES_SUFFIX)


def folder_tree(folder: Path) -> Tree:
    tree = Tree()
    for name, path in sorted(walk(folder)):
        if path.is_symlink():
            tree.links[name] = path.readlink().as_posix()
        elif path.is_file():
            tree.add_from_disk(name, path)
    return tree
