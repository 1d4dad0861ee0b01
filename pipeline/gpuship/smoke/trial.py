"""One test on one runner: its tree, its server, its CPU twin and its control run."""

import functools
import http.client
import re
import socket
import tempfile
import time
import urllib.parse
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import Popen

from gpuship.binaries.loader import Loader
from gpuship.binaries.tree import Tree, folder_tree
from gpuship.compat import libraries
from gpuship.host.files import fresh_folder
from gpuship.records.smoke import SmokeTest
from gpuship.records.target import Target
from gpuship.records.text import fill
from gpuship.smoke import gpus, judging
from gpuship.smoke.runner import Launch, NotRunError, Runner, library_path
from gpuship.work import process


class FailedError(Exception):
    """The test failed, in the way given."""


@dataclass(frozen=True)
class Trial:
    test: SmokeTest
    target: Target
    runner: Runner
    unpacked: Path
    root: Path  # where the runner sees the tree
    scratch: Path
    data: Mapping[str, Path]

    def run_plain(self) -> None:
        self._require_machine_libraries()
        # An extra run is there to test the CPU or the libraries.
        hide = self.test.gpu == "hidden" or self.runner.room
        self._passing_run(gpus.hiding(self.target) if hide else {})

    def run_on_gpu(self, device: gpus.Device) -> float | None:
        """Returns the speedup, where the test measures one."""
        self._require_machine_libraries(has_driver=True)
        hidden, compare = gpus.hiding(self.target), self.test.compare
        result = self._passing_run({**device.env, **self._tracing()}, wants_gpu=True)
        self._refuse_borrowed_libraries()
        cpu = self._cpu_run(compare.run, hidden) if compare else None
        if problem := self._against_cpu(result, cpu, device):
            raise FailedError(judging.with_output(problem, result.output))
        self._control(hidden, cpu, device)
        return judging.speedup(compare, result, cpu) if compare and cpu else None

    def _control(self, hidden: Mapping[str, str], cpu: process.Result | None, device: gpus.Device) -> None:
        try:
            if self._against_cpu(self._passing_run(hidden), cpu, device):
                return
        except FailedError:
            return
        if device.kind != "gpu" and self.test.compare and self.test.compare.min_speedup:
            raise NotRunError("only its speed tells it from the CPU, and this GPU is software")
        raise FailedError("passes with the GPU hidden too, so it proves nothing.")

    def _against_cpu(self, result: process.Result, cpu: process.Result | None, device: gpus.Device) -> str | None:
        compare = self.test.compare
        if compare is None or cpu is None:
            return None
        compare = compare if device.kind == "gpu" else replace(compare, min_speedup=None)
        return judging.disagreement(compare, result, cpu) or judging.slowness(
            compare, judging.speedup(compare, result, cpu)
        )

    def _passing_run(self, env: Mapping[str, str], *, wants_gpu: bool = False) -> process.Result:
        result = self._run(self.test.run, env, wants_gpu)
        if problem := judging.fault(self.test, result, self.runner.crash(result)):
            if result.timed_out and self.runner.kind == "emulated" and self.runner.room:
                raise NotRunError(f"it is too slow under {self.runner.name}")
            raise FailedError(judging.with_output(problem, result.output))
        return result

    def _cpu_run(self, command: Sequence[str], hidden: Mapping[str, str]) -> process.Result:
        result = self._run(command, hidden, wants_gpu=False)
        plain = SmokeTest(self.test.name, tuple(command), timeout=self.test.timeout)
        if problem := judging.fault(plain, result, self.runner.crash(result)):
            raise FailedError(judging.with_output(f"has a CPU command that {problem}", result.output))
        return result

    def _run(self, command: Sequence[str], env: Mapping[str, str], wants_gpu: bool) -> process.Result:
        port, serve = _free_port(), self.test.serve
        fresh_folder(self.scratch / "work").chmod(0o777)  # an image's user is not ours
        client = self._launch(command, env, port, wants_gpu)
        try:
            if serve is None:
                return self.runner.run(client)
            with tempfile.TemporaryFile() as log:
                with self.runner.started(self._launch(serve.run, env, port, wants_gpu), log) as server:
                    problem = _await_ready(fill(serve.ready, {"port": str(port)}), server, self.test.timeout)
                    result = None if problem else self.runner.run(client)
                log.seek(0)
                if result is None:
                    raise FailedError(
                        judging.with_output(f"has a server that {problem}", log.read().decode(errors="replace"))
                    )
                return result
        except OSError as error:
            raise FailedError(f"could not be started: {error}") from error

    def _launch(self, command: Sequence[str], env: Mapping[str, str], port: int, wants_gpu: bool) -> Launch:
        path, work = self.runner.path, self.scratch / "work"
        values = {"root": path(self.root), "port": str(port), **{f"data.{n}": path(p) for n, p in self.data.items()}}
        program = self.runner.python() if command[0] == "{python}" else str(self.root / self._program(command))
        homes = {name: path(work) for name in ("TMPDIR", "TEMP", "TMP", "USERPROFILE")} | {"HOME": str(work)}
        machine = library_path([*gpus.DRIVER_LIBRARIES, *self._left_to_machine]) | gpus.passed_on(self.target)
        own = {name: fill(text, values) for name, text in self.test.env.items()}
        return Launch(
            command=[program, *(fill(word, values) for word in command[1:])],
            cwd=self._cwd() or work,
            # Last, so that a test's own variables cannot bring back a hidden GPU, or JIT.
            env={"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1"} | homes | machine | own | dict(env),
            timeout=self.test.timeout,
            folders=[self.scratch, *{file.parent for file in self.data.values()}],
            wants_gpu=wants_gpu,
        )

    def _cwd(self) -> Path | None:
        folders = {"root": str(self.root), **{f"data.{name}": str(path) for name, path in self.data.items()}}
        return self.root / fill(self.test.cwd, folders) if self.test.cwd else None

    def _program(self, command: Sequence[str]) -> str:
        name = command[0].replace("\\", "/").removeprefix("{root}/").removeprefix("./")
        name += ".exe" if self.target.os == "windows" and not name.lower().endswith(".exe") else ""
        if self._tree.resolve(name) not in self._tree.executable:
            programs = [path for path, binary in self._tree.binaries.items() if binary.kind == "program"]
            raise FailedError(
                f"runs {name}, which is not in the packs. They have: {', '.join(programs) or 'no program'}"
            )
        return name

    @functools.cached_property
    def _tree(self) -> Tree:
        return folder_tree(self.unpacked)

    @functools.cached_property
    def _left_to_machine(self) -> set[str]:
        needed = {name for binary in self._tree.binaries.values() for name in binary.needed}
        return {name for name in needed if libraries.is_provided(name, self.target.supports.provides)}

    def _require_machine_libraries(self, *, has_driver: bool = False) -> None:
        for command in (self.test.run, *([self.test.serve.run] if self.test.serve else [])):
            program = None if command[0] == "{python}" else self._tree.resolve(self._program(command))
            edges = Loader(self._tree).load(program).edges if program in self._tree.binaries else []
            for name in sorted({edge.name for edge in edges if not edge.found and not edge.delayed}):
                is_needed = name in self._left_to_machine or (libraries.is_driver(name) and not has_driver)
                if is_needed and not self.runner.has_library(name):
                    raise NotRunError(f"{program} needs {name} to start, which this machine lacks")

    def _tracing(self) -> dict[str, str]:
        return (
            {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(self.scratch / "loaded")} if self.target.os == "linux" else {}
        )

    def _refuse_borrowed_libraries(self) -> None:
        """GPU machines tend to have a CUDA toolkit, which would stand in for a runtime that was not shipped."""
        needed = {name for binary in self._tree.binaries.values() for name in binary.needed} - self._left_to_machine
        for trace in self.scratch.glob("loaded.*"):
            for path in map(Path, re.findall(r"calling init: (.+)", trace.read_text("utf-8", "replace"))):
                if path.name in needed and libraries.is_vendor(path.name) and not path.is_relative_to(self.root):
                    raise FailedError(f"ran on this machine's own {path}, which is not in the packs")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _await_ready(url: str, server: Popen[bytes], timeout: float) -> str | None:
    address, deadline = urllib.parse.urlsplit(url), time.monotonic() + timeout
    while time.monotonic() < deadline:
        if server.poll() is not None:
            return f"exited with status {server.returncode} before it was ready"
        connection = http.client.HTTPConnection(address.netloc, timeout=min(timeout, 5))
        with suppress(OSError, http.client.HTTPException):
            connection.request("GET", url.partition(address.netloc)[2] or "/")
            if connection.getresponse().status == http.HTTPStatus.OK:
                connection.close()
                return None
        connection.close()
        time.sleep(0.05)
    return f"did not answer at {url} in {timeout:g} s"
