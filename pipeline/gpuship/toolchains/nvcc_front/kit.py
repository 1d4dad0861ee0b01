"""The kit's tools, and how they are run."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from gpuship.toolchains.nvcc_front.errors import FrontError, ToolFailedError

SETTINGS = "settings.json"

Explainer = Callable[[str], FrontError | None]  # reads what a tool that failed has said


class Kit:
    def __init__(self, folder: Path, scratch: Path) -> None:
        """`folder` may be relative. Compile commands keep that spelling, so that they are the same on any machine."""
        self.folder = folder
        self.scratch = scratch
        settings = json.loads((folder / SETTINGS).read_bytes())
        self.triple: str = settings["triple"]
        self.cuda_version: str = settings["cuda_version"]
        self.clang_version: str = settings["clang_version"]
        self._made_from: dict[str, str] = settings["made_from"]
        self.link_flags: list[str] = settings["link_flags"]
        self.link_prefix: str = settings["link_prefix"]
        self.shows_commands = False
        self.runs_commands = True

    def llvm(self, name: str) -> str:
        return str(self.sibling("clang") / "bin" / name)

    def mingw(self, name: str) -> str:
        return str(self.sibling("mingw") / "bin" / f"{self.triple}-{name}")

    def nvidia(self, name: str) -> str:
        return str(self.sibling("nvidia") / "bin" / name)

    def sibling(self, name: str) -> Path:
        """A toolchain that the kit is made from."""
        return self.folder.parent / self._made_from[name]

    @property
    def include_folders(self) -> list[Path]:
        """CUDA 13 keeps Thrust, CUB and libcu++ one folder down."""
        include = self.folder / "include"
        return [folder for folder in (include, include / "cccl") if folder.is_dir()]

    def run(self, command: Sequence[str], explain: Explainer | None = None) -> None:
        conclude(self.attempt(command), explain)

    def attempt(self, command: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
        """What the tool says is held back until `conclude`."""
        if self.shows_commands:
            print(f"#$ {shlex.join(command)}", file=sys.stderr, flush=True)
        if not self.runs_commands:
            return subprocess.CompletedProcess(command, 0, stderr=b"")
        return subprocess.run(command, stderr=subprocess.PIPE, check=False)

    def ask(self, *command: str) -> str:
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if result.returncode != 0:
            raise ToolFailedError
        return os.fsdecode(result.stdout)


def conclude(result: subprocess.CompletedProcess[bytes], explain: Explainer | None = None) -> None:
    error = None
    if result.returncode != 0 and explain:
        error = explain(os.fsdecode(result.stderr))
    if error:
        report(error)  # first, since a failed build is shown from its first error
    sys.stderr.buffer.write(result.stderr)
    sys.stderr.buffer.flush()
    if result.returncode < 0:
        print(f"nvcc: error: {result.args[0]} was killed by signal {-result.returncode}", file=sys.stderr)
    if result.returncode != 0:
        raise ToolFailedError


def report(error: FrontError) -> None:
    print(f"nvcc: error: {error.message}\nnvcc: {error.remedy}", file=sys.stderr, flush=True)
