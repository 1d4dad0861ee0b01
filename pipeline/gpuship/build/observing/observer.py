"""Collects what all the commands of one build use."""

import functools
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpuship.build.observing.journal import Access, Journal, Rules, Sightings
from gpuship.build.observing.syscalls import ABIS
from gpuship.compat.systems import system_of
from gpuship.host.machine import host_arch, host_os
from gpuship.work import process
from gpuship.work.lifetime import temporary_folder

_BARE_PYTHON = (sys.executable, "-I", "-S")
_TRACER = Path(__file__).with_name("tracer.py")


class IntrusionError(Exception):
    """A command was about to change its source, or to search gpuship's own folders in it."""


class Observer:
    """Runs commands unobserved, where `why_unobserved` gives a reason."""

    def __init__(self, rules: Rules, scratch: Path, *, traces: bool) -> None:
        self.traces = traces
        self._rules = rules
        self.scratch = scratch
        self._own = Journal(rules)
        self.sightings = Sightings(is_whole=traces)

    @property
    def env(self) -> dict[str, str]:
        if not self.traces:
            return {}
        return {
            "TMPDIR": str(self.scratch),
            "ASAN_OPTIONS": "detect_leaks=0",  # the leak check is a tracer too, and a program can have only one
            # nvcc's allocator would give memory back by the clock, and its PTX would vary with the machine's load.
            "MALLOC_CONF": "dirty_decay_ms:-1,muzzy_decay_ms:-1",
        }

    @contextmanager
    def watching(self, command: Sequence[str]) -> Iterator[list[str]]:
        """Yields the command to run in its place."""
        if not self.traces:
            yield list(command)
            return
        exchange = self.scratch / "sightings"
        exchange.write_bytes(pickle.dumps(self._rules))
        yield [*_BARE_PYTHON, str(_TRACER), str(exchange), *command]
        seen = pickle.loads(exchange.read_bytes())
        if not isinstance(seen, Sightings):  # the tracer was killed
            self.sightings.is_whole = False
        elif seen.intrusion:
            raise IntrusionError(seen.intrusion)
        else:
            self.sightings.add(seen)

    def saw(self, access: Access, path: Path) -> None:
        """For what gpuship itself takes for the part."""
        self._own.saw(access, str(path))

    def finish(self) -> Sightings:
        self.sightings.add(self._own.sightings)
        return self.sightings


@contextmanager
def observing(rules: Rules) -> Iterator[Observer]:
    with _observing(rules, traces=not why_unobserved()) as observer:
        yield observer


@functools.cache
def why_unobserved() -> str:
    """Empty if this machine shows what a build reads. It is tried, since a sandbox may forbid any step of it."""
    if not system_of(host_os()).has_ptrace:
        return f"{system_of(host_os()).title} has no ptrace"
    if host_arch() not in ABIS:
        return f"gpuship does not know the system calls of {host_arch()}"
    with _observing(Rules(ignored=()), traces=True) as observer:
        with observer.watching([*_BARE_PYTHON, os.path.realpath(_TRACER.with_name("__init__.py"))]) as command:
            result = process.run(command)
        if result.status != 0:
            return result.output.strip().rpartition("\n")[2] or "seccomp is not allowed"
        if not observer.sightings.is_whole or command[-1] not in observer.sightings.opened:
            return "a program's memory cannot be read"
    return ""


@contextmanager
def _observing(rules: Rules, *, traces: bool) -> Iterator[Observer]:
    with temporary_folder() as folder:
        scratch = folder.resolve()
        rules = Rules((*rules.ignored, str(scratch)), rules.guarded, rules.unlisted)
        yield Observer(rules, scratch, traces=traces)
