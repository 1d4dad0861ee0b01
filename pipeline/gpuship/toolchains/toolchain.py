"""All that one part is built with. Each compiler's and toolkit's module adds its share."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpuship.errors import ToolchainError
from gpuship.host import environment
from gpuship.records.plan import Platform
from gpuship.toolchains.toolbox import Prefix, Toolbox
from gpuship.work import process


@dataclass(frozen=True)
class Request:
    platform: Platform
    tools: tuple[str, ...] = ()
    libs: tuple[str, ...] = ()
    uses_cmake: bool = True
    cuda_libraries: tuple[str, ...] = ()  # families in the library table


@dataclass
class Toolchain:
    request: Request
    toolbox: Toolbox
    compiler: str = ""  # "gcc", "mingw", "nvcc", "msvc", "clang"
    path: list[Path] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=environment.for_builds)
    run_env: dict[str, str] = field(default_factory=dict)  # for `run` parts only
    cmake: dict[str, str] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # for C, CXX, CUDA and LINK
    dialects: dict[str, str] = field(default_factory=dict)  # language: how the launcher treats its compiler
    roots: list[Path] = field(default_factory=list)  # where CMake may find headers and libraries
    library_folders: list[Path] = field(default_factory=list)  # where the bundler looks, in order
    strip: Path | None = None
    versions: dict[str, str] = field(default_factory=dict)
    requests: list[str] = field(default_factory=list)  # its entries in the lock
    system_files: list[str] = field(default_factory=list)  # what identifies the tools that no lock pins

    @property
    def platform(self) -> Platform:
        return self.request.platform

    @property
    def search_path(self) -> str:
        return os.pathsep.join([*map(str, self.path), self.env.get("PATH", "")])

    def fetch(self, specs: Sequence[str], platform: str | None = None, *, on_path: bool = True) -> Prefix:
        prefix = self.toolbox.conda(specs, platform)
        self.requests.append(prefix.request)
        self.path += prefix.bin_folders if on_path and platform is None else []
        return prefix

    def find(self, name: str) -> Path | None:
        found = shutil.which(name, path=self.search_path)
        if found and self.platform.system:
            self.identify(Path(found))
        return Path(found) if found else None

    def program(self, name: str, remedy: str = "Install it, or remove `toolchains: system`.") -> Path:
        if (found := self.find(name)) is None:
            raise ToolchainError(f"{name} is not on PATH.", remedy)
        return found

    def identify(self, file: Path) -> None:
        status = file.stat()
        self.system_files.append(f"{file.resolve()} {status.st_size} {status.st_mtime_ns}")

    def ask(self, *command: str | Path) -> str:
        """Runs one of the tools, which must succeed."""
        result = process.run(command, env=self.env | {"PATH": self.search_path})
        if result.status:
            words = " ".join(map(str, command))
            raise ToolchainError(f"`{words}` failed:\n{result.output.strip()}", "Check that it is installed whole.")
        return result.output.strip()
