"""One part's build in progress: its folders, its environment and its log."""

import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuship.errors import BuildError
from gpuship.records.plan import PartBuild
from gpuship.records.settings import Workspace
from gpuship.records.text import fill
from gpuship.toolchains.toolchain import Toolchain
from gpuship.work import process
from gpuship.work.budget import Budget

_ERROR = re.compile(r"(?i)\berror\b[:\[ ]|undefined reference|fatal|No space left|Killed|\.go:\d+:")
_EXCERPT_LINES = 25


@dataclass(frozen=True)
class Job:
    part: PartBuild
    workspace: Workspace
    toolchain: Toolchain
    budget: Budget
    source: Path

    @property
    def build(self) -> Path:
        return self.workspace.part(self.part.id) / "build"

    @property
    def out(self) -> Path:
        return self.workspace.out(self.part.id)

    @property
    def log(self) -> Path:
        return self.workspace.log(self.part.id)

    def fill(self, text: str) -> str:
        folders = {"source": self.source, "build": self.build, "out": self.out}
        folders |= {f"parts.{need.name}": self.workspace.out(need.id) for need in self.part.all_needs}
        return fill(text, {name: folder.as_posix() for name, folder in folders.items()})

    def own_env(self, flags: Mapping[str, str]) -> dict[str, str]:
        """`flags` with the part's `env`, which adds to compiler flags and replaces anything else."""
        env = dict(flags)
        for name, text in self.part.recipe.env.items():
            is_flags = name.endswith("FLAGS")
            value = self.fill_flags(text) if is_flags else self.fill(text)
            env[name] = f"{env[name]} {value}".strip() if is_flags and name in env else value
        return env

    def fill_flags(self, text: str) -> str:
        """Tools split flags at spaces, so a word that gains one from a folder's name is quoted."""
        words = [(word, self.fill(word)) for word in text.split(" ")]
        return " ".join(f'"{new}"' if " " in new and not {'"', "'"} & set(old) else new for old, new in words)

    def run(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        env = {**self.toolchain.env, "PATH": self.toolchain.search_path, **env}
        has_folder = Path(command[0]).name != command[0]
        program = shutil.which(cwd / command[0] if has_folder else command[0], path=env["PATH"])
        if program is None:
            raise BuildError(
                f"{self.part.id} runs {command[0]!r}, which is not a program here.",
                "Add its conda-forge package to the part's `tools`. A command is a list of arguments, with no shell.",
            )
        with self.log.open("ab", buffering=0) as log:
            log.write(f"$ {shlex.join(command)}\n".encode())
            start = log.tell()
            with process.started([program, *command[1:]], log, cwd=cwd, env=env) as running:
                status = running.wait()
        if status:
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            excerpt = _excerpt(self.log.read_bytes()[start:].decode(errors="replace"))
            message = f"{self.part.id} did not build: {Path(command[0]).name} {ending}.\n{excerpt}"
            raise BuildError(message.strip(), f"The whole log is {self.log}")


def _excerpt(output: str) -> str:
    """From the first error on, without the long command lines that Ninja repeats."""
    lines = [line for line in output.splitlines() if line.strip() and "launcher.py" not in line and len(line) < 600]
    lines = [line for line in lines if not re.match(r"\[\d+/\d+\] ", line)]
    failed = next((index for index, line in enumerate(lines) if line.startswith("FAILED:")), 0)
    first = next((index for index in range(failed, len(lines)) if _ERROR.search(lines[index])), None)
    start = max(0, len(lines) - _EXCERPT_LINES) if first is None else max(failed, first - 3)
    return "\n".join(f"  {line}" for line in lines[start : start + _EXCERPT_LINES])
