"""One budget of jobs for all that runs at once, shared with Ninja as a GNU jobserver."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from gpuship.host.native import native
from gpuship.work.lifetime import temporary_folder

MEMORY_PER_JOB = 2 << 30  # what nvcc can take for one file

# psutil reports the whole machine, and not a container's share of it.
_CPU_LIMIT = Path("/sys/fs/cgroup/cpu.max")
_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def default_jobs() -> int:
    return jobs_for(_cores(), _free_memory())


def jobs_for(cores: int, memory: int) -> int:
    return max(1, min(cores, memory // MEMORY_PER_JOB))


class Budget:
    """Its slots are the tokens of a jobserver, or a semaphore's on an OS with no named pipes for one."""

    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self._turn = threading.Lock()
        self._semaphore = threading.Semaphore(jobs)
        self._cleanup = ExitStack()
        self._fifo_path = self._cleanup.enter_context(temporary_folder()) / "jobs"
        self._fifo = native.open_fifo(self._fifo_path)
        if self._fifo is not None:
            os.write(self._fifo, b"+" * jobs)

    def close(self) -> None:
        if self._fifo is not None:
            os.close(self._fifo)
        self._cleanup.close()

    def slot(self) -> AbstractContextManager[object]:
        """One job. Do not wait for other work while holding it."""
        if self._fifo is None:
            return self._semaphore
        return _holding_token(self._fifo)

    @contextmanager
    def parallel(self, *, joins: bool) -> Iterator[dict[str, str]]:
        """For a build tool, with the variables that bound it. Those that cannot join the jobserver take turns."""
        if joins and self._fifo is not None:
            with self.slot():
                yield {"MAKEFLAGS": f"-j{self.jobs} --jobserver-auth=fifo:{self._fifo_path}"}
        else:
            with self._turn, self.slot():
                count = str(self.jobs)
                yield {"CMAKE_BUILD_PARALLEL_LEVEL": count, "CARGO_BUILD_JOBS": count, "GOMAXPROCS": count}


@contextmanager
def _holding_token(fifo: int) -> Iterator[None]:
    token = os.read(fifo, 1)
    try:
        yield
    finally:
        os.write(fifo, token)


def _cores() -> int:
    cores = native.usable_cores()
    with suppress(OSError, ValueError):  # no such file, or "max" for no limit
        quota, period = _CPU_LIMIT.read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def _free_memory() -> int:
    memory = psutil.virtual_memory().available
    for limit in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            memory = min(memory, int(limit.read_text()))
    return memory
