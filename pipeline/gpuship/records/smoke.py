"""Smoke tests as one target runs them, and what running them showed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class DataFile:
    """A test's input: a file or folder relative to the config's folder, or a download."""

    path: str | None = None
    url: str | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class Compare:
    run: tuple[str, ...]
    values: str | None = None
    tolerance: float = 1e-3
    rate: str | None = None
    min_speedup: float | None = None


@dataclass(frozen=True)
class Serve:
    run: tuple[str, ...]
    ready: str


@dataclass(frozen=True)
class SmokeTest:
    """Only {root}, {python}, {port} and {data.NAME} are still to be filled in."""

    name: str
    run: tuple[str, ...]
    expect: str | None = None
    match: str | None = None
    exit: int | None = 0  # None: any status but 0 or a crash
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    timeout: float = 300
    without: tuple[str, ...] = ()
    data: Mapping[str, DataFile] = field(default_factory=dict)
    gpu: str = "any"  # "any", "required", "hidden"
    compare: Compare | None = None
    serve: Serve | None = None
    images: tuple[str, ...] = ()  # the config's `in`
    bare: bool = True


@dataclass(frozen=True)
class Evidence:
    """One run of one test. It is void for any other packs."""

    test: str
    kind: str  # "gpu", "native", "emulated", "not-run"
    passed: bool  # never true of "not-run"
    packs: tuple[str, ...]  # the sorted digests of all the target's packs
    needs_gpu: bool = False
    room: str = ""  # empty for the test's main run; else the extra run's image or emulated CPU
    reason: str = ""  # why it failed or was not run
    runner: str = ""  # "Wine 8.0"
    gpu: str | None = None
    driver: str | None = None
    speedup: float | None = None
    test_digest: str = ""  # of the test's definition and data
    automatic: bool = False  # gpuship added this run: its failure stops a release, and its pass satisfies nothing

    @property
    def failed(self) -> bool:
        return not self.passed and self.kind != "not-run"


_STRENGTH = ("not-run", "emulated", "native", "gpu")


def strength(kind: str) -> int:
    return _STRENGTH.index(kind) if kind in _STRENGTH else 0


def best_evidence(evidence: Iterable[Evidence]) -> list[Evidence]:
    """One for each test and room: a failure if there is one, else the strongest."""
    best: dict[tuple[str, str], Evidence] = {}
    for each in evidence:
        rival = best.get((each.test, each.room), each)
        best[each.test, each.room] = max(rival, each, key=lambda it: (it.failed, strength(it.kind)))
    return list(best.values())
