"""Pins what a plan needs in gpuship.lock, and installs nothing."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from gpuship.build.builder import Builder
from gpuship.records.plan import Plan
from gpuship.release.run import alone_in
from gpuship.toolchains import catalog, pypi
from gpuship.toolchains.lock import Draft, Pin
from gpuship.toolchains.toolbox import Toolbox
from gpuship.work.budget import Budget


@dataclass(frozen=True)
class Change:
    request: str
    package: str
    old: str | None  # None for a package that was added
    new: str | None  # None for one that was removed


@dataclass(frozen=True)
class Skipped:
    part: str
    reason: str


@dataclass(frozen=True)
class Pinned:
    file: Path
    changes: Sequence[Change]
    skipped: Sequence[Skipped]  # the parts that this machine cannot build
    untouched: Sequence[str]  # the entries that no part asked for here


def pin(plan: Plan, *, upgrade: bool) -> Pinned:
    with alone_in(plan.workspace):
        draft = Draft(plan.lock_file, upgrade=upgrade)
        before = {request: draft.get(request) or () for request in draft.requests}
        skipped = _ask_for_all(plan, draft)
        draft.save()
    changes: list[Change] = []
    for request in sorted(draft.asked):
        changes += _changes(request, before.get(request, ()), draft.get(request) or ())
    return Pinned(plan.lock_file, changes, skipped, sorted(before.keys() - draft.asked))


def _ask_for_all(plan: Plan, draft: Draft) -> list[Skipped]:
    """Through the very steps that a build takes, so that the two cannot ask for different things."""
    skipped = []
    with ExitStack() as cleanup:
        budget = cleanup.enter_context(closing(Budget(1)))
        builder = Builder(plan, Toolbox(draft, system=plan.system, installs=False), budget, cleanup)
        for part in plan.parts:
            if package := part.recipe.source.pypi:
                pypi.source_pin(package, draft)
            if plan.system:
                continue
            if reason := catalog.why_not_here(part.platform):
                skipped.append(Skipped(part.id, reason))
            else:
                builder.toolchain(part)
    return skipped


def _changes(request: str, before: Sequence[Pin], after: Sequence[Pin]) -> Iterator[Change]:
    olds = {pin.name: pin for pin in before}
    news = {pin.name: pin for pin in after}
    for name in sorted(olds | news):
        old, new = olds.get(name), news.get(name)
        if old != new:
            yield Change(request, name, _told_from(old, new), _told_from(new, old))


def _told_from(pin: Pin | None, other: Pin | None) -> str | None:
    """Its version, and as much more as tells it from the other."""
    if pin is None:
        return None
    if other is None or other.version != pin.version:
        return pin.version
    if other.build != pin.build:
        return f"{pin.version} {pin.build}"
    return f"{pin.version} {pin.build} {pin.sha256[:12]}"
