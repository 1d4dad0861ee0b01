"""One budget of jobs for all that runs at once, shared with Ninja as a GNU jobserver."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MEMORY_PER_JOB = 2 << 30  # what nvcc can take for one file


def default_jobs() -> int:
    return jobs_for(_cores(), _memory())


def jobs_for(cores: int, memory: int) -> int:
    return max(1, min(cores, memory // MEMORY_PER_JOB))


class Budget:
    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self._alone = threading.Lock()
        self._slots = threading.Semaphore(jobs)
        self._folder = tempfile.TemporaryDirectory(prefix="gpuship-")
        self._fifo = Path(self._folder.name, "jobs")
        if sys.platform != "win32":
            os.mkfifo(self._fifo)
            self._tokens = os.open(self._fifo, os.O_RDWR)
            os.write(self._tokens, b"+" * jobs)

    def close(self) -> None:
        if sys.platform != "win32":
            os.close(self._tokens)
        self._folder.cleanup()

    @contextmanager
    def slot(self) -> Iterator[None]:
        """One job. Do not wait for other work while holding it."""
        if sys.platform == "win32":
            with self._slots:
                yield
        else:
            token = os.read(self._tokens, 1)
            try:
                yield
            finally:
                os.write(self._tokens, token)

    @contextmanager
    def parallel(self, *, joins: bool) -> Iterator[dict[str, str]]:
        """For a build tool, with the variables that bound it. Those that cannot join the jobserver take turns."""
        if joins and sys.platform != "win32":
            with self.slot():
                yield {"MAKEFLAGS": f"-j{self.jobs} --jobserver-auth=fifo:{self._fifo}"}
        else:
            with self._alone, self.slot():
                count = str(self.jobs)
                yield {"CMAKE_BUILD_PARALLEL_LEVEL": count, "CARGO_BUILD_JOBS": count, "GOMAXPROCS": count}


def _cores() -> int:
    cores = (os.cpu_count() or 1) if sys.platform == "win32" else len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, -(-int(quota) // int(period)))
    return cores


def _memory() -> int:
    if sys.platform == "win32":
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its length, then the total and free physical memory
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    memory = int(re.findall(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[0]) << 10
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(limit).read_text()))
    return memory
