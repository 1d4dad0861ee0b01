"""How a test's commands are run. This base runs them natively."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import IO

from gpuship.host import environment, machine
from gpuship.work import process

_NTSTATUS_ERROR = 0xC0000000


class NotRunError(Exception):
    """This machine cannot run the test, for the reason given."""


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    timeout: float
    folders: Sequence[Path] = ()  # all that it reads or writes
    wants_gpu: bool = False


class Runner:
    kind = "native"
    room = ""

    @property
    def name(self) -> str:
        return f"{machine.host_os()} on {machine.host_arch()}"

    def path(self, path: Path) -> str:
        return str(path)

    def python(self) -> str:
        return sys.executable

    def has_library(self, name: str) -> bool:
        return machine.has_library(name)

    def wrap(self, launch: Launch) -> tuple[list[str], dict[str, str]]:
        return list(launch.command), environment.for_tests() | dict(launch.env)

    def run(self, launch: Launch) -> process.Result:
        return process.finish(lambda output: self.started(launch, output), launch.timeout)

    @contextmanager
    def started(self, launch: Launch, output: IO[bytes]) -> Iterator[Popen[bytes]]:
        command, env = self.wrap(launch)
        with process.started(command, output, cwd=launch.cwd, env=env) as running:
            yield running

    def crash(self, result: process.Result) -> str | None:
        """How it crashed or failed to start, if it did."""
        if result.status < 0:
            return f"was killed by {signal.strsignal(-result.status)} (signal {-result.status})"
        if result.status >= _NTSTATUS_ERROR:
            return f"crashed with status {result.status:#x}"
        unloadable = ("error while loading shared libraries", "symbol lookup error", "' not found (required by")
        return "did not start" if result.status and any(text in result.output for text in unloadable) else None


def library_path(wanted: Sequence[str]) -> dict[str, str]:
    """Some machines reach their driver, or what `provides` names, only through the library path."""
    variable = "PATH" if sys.platform == "win32" else "LD_LIBRARY_PATH"
    folders = filter(None, os.environ.get(variable, "").split(os.pathsep))
    kept = [folder for folder in folders if any(Path(folder, name).exists() for name in wanted)]
    base = environment.for_tests().get(variable)
    return {variable: os.pathsep.join(filter(None, [base, *kept]))} if kept else {}
