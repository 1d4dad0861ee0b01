"""Runs programs from argument lists, and ends them with all their children."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]

_KEPT_OUTPUT = 64 << 20  # the end of what a program printed
_MARK = "GPUSHIP_PROCESS"  # a variable that a daemon keeps when it leaves its parent and session
_running: dict[subprocess.Popen[bytes], str] = {}
_interrupted = threading.Event()


@dataclass(frozen=True)
class Result:
    status: int  # negative for a signal
    output: str  # stdout and stderr together
    timed_out: bool = False


def run(
    command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None, timeout: float | None = None
) -> Result:
    """Raises OSError where the program cannot be started."""
    return finish(lambda output: started(command, output, cwd=cwd, env=env), timeout)


def finish(
    start: Callable[[IO[bytes]], AbstractContextManager[subprocess.Popen[bytes]]], timeout: float | None
) -> Result:
    # A file, not a pipe: a child that outlives its parent would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        with start(output) as process, suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
            timeout = None
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
        return Result(process.returncode, output.read().decode(errors="replace"), timed_out=timeout is not None)


@contextmanager
def started(
    command: Command, output: IO[bytes], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a program that writes to `output`. It and its children are ended when the block is left."""
    stop_if_interrupted()
    mark = uuid.uuid4().hex
    env = {**(os.environ if env is None else env), _MARK: mark}
    process = subprocess.Popen(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
    )
    _running[process] = mark
    try:
        stop_if_interrupted()
        yield process
    finally:
        _kill_tree(process, mark)
        process.wait()
        del _running[process]
    stop_if_interrupted()


def interrupt() -> None:
    """After Ctrl-C: ends every running program, and raises KeyboardInterrupt in the threads that waited for them."""
    _interrupted.set()
    for process, mark in list(_running.items()):
        _kill_tree(process, mark)


def stop_if_interrupted() -> None:
    if _interrupted.is_set():
        raise KeyboardInterrupt


def _kill_tree(process: subprocess.Popen[bytes], mark: str) -> None:
    if sys.platform == "win32":
        if process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
            process.kill()
    else:
        for pid in _descendants(process.pid, mark.encode()):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)


def _descendants(leader: int, mark: bytes) -> set[int]:
    """A process group is not enough: Ninja, Wine and daemons start their own."""
    parents: dict[int, int] = {}
    family: set[int] = set()
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            _, parent, _, session = status.read_bytes().rpartition(b")")[2].split()[:4]
            parents[int(status.parent.name)] = int(parent)
            if int(session) == leader or mark in status.with_name("environ").read_bytes():
                family.add(int(status.parent.name))
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family
