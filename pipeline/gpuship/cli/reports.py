"""The plan and the results of a run, as tables and as JSON."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gpuship.cli import actions
from gpuship.cli.command import error_json
from gpuship.cli.screen import Cell, plain
from gpuship.cli.terminal import Terminal, duration
from gpuship.compat import cuda
from gpuship.compat.names import sm
from gpuship.compat.toolkits import family
from gpuship.errors import ReleaseError
from gpuship.records import codec
from gpuship.records.plan import PartBuild, Plan
from gpuship.records.smoke import Evidence, strength
from gpuship.records.target import Target
from gpuship.records.text import human_size
from gpuship.toolchains import catalog

if TYPE_CHECKING:
    from gpuship.publish.publisher import Published
    from gpuship.release.outcome import Outcome

_HEADERS = ("target", "size", "GPUs", "tests", "time")


def plan_json(plan: Plan) -> dict[str, Any]:
    targets = [
        codec.to_json(each.target) | {"parts": [part.id for part in each.parts], "tests": [t.name for t in each.tests]}
        for each in plan.targets
    ]
    parts = [
        {
            "id": part.id,
            "name": part.name,
            "os": part.platform.os,
            "arch": part.platform.arch,
            "toolkit": part.platform.toolkit,
            "compiler": catalog.route(part.platform),
            "gpu_code": _gpu_code(part),
            "needs": [need.id for need in part.needs],
        }
        for part in plan.parts
    ]
    return {"name": plan.name, "version": plan.version, "targets": targets, "parts": parts}


def show_plan(terminal: Terminal, plan: Plan) -> None:
    terminal.say((f"{plan.name} {plan.version}\n", "bold"))
    terminal.table(
        ("target", "parts", "system", "GPUs", "tests"),
        (
            (
                each.target.id,
                ", ".join(p.name for p in each.parts),
                _system(each.target),
                _gpus(each.target),
                str(len(each.tests)),
            )
            for each in plan.targets
        ),
    )
    terminal.say()
    users = Counter(part.id for each in plan.targets for part in each.parts)
    rows = ((p.id, catalog.route(p.platform), str(users[p.id]), " ".join(_gpu_code(p))) for p in plan.parts)
    terminal.table(("part build", "compiler", "targets", "GPU code"), rows)


def run_json(plan: Plan, outcomes: Sequence["Outcome"], published: "Published | None") -> dict[str, Any]:
    targets = [
        {
            "id": outcome.planned.target.id,
            "ok": outcome.ok,
            "errors": [error_json(error) for error in outcome.errors],
            "packs": outcome.packs,
            "findings": outcome.audit.findings if outcome.audit else (),
            "evidence": outcome.evidence or (),
        }
        for outcome in outcomes
    ]
    findings = [finding for outcome in outcomes if outcome.audit for finding in outcome.audit.findings]
    return {
        "name": plan.name,
        "version": plan.version,
        "targets": targets,
        "findings": findings,
        "published": published,
    }


def show_problems(terminal: Terminal, outcomes: Sequence["Outcome"]) -> None:
    for error in {str(error): error for outcome in outcomes for error in outcome.errors}.values():
        terminal.error(error)
    for outcome in outcomes:
        target = outcome.planned.target.id
        for finding in outcome.audit.findings if outcome.audit else ():
            terminal.finding(finding, target)
        for failure in (each for each in outcome.evidence or () if each.failed):
            where = ", ".join(filter(None, (failure.gpu, failure.runner, failure.room)))
            terminal.error(
                ReleaseError(f"{target}: the test {failure.test!r} ({where}) {failure.reason}", _hint(failure))
            )


def summarise(plan: Plan, outcomes: Sequence["Outcome"]) -> None:
    rows = ([plain(cell) for cell in _row(outcome)] for outcome in outcomes)
    actions.summarise(f"{plan.name} {plan.version}", _HEADERS, rows)


def show_run(terminal: Terminal, outcomes: Sequence["Outcome"], published: "Published | None") -> None:
    terminal.say()
    terminal.table(_HEADERS, map(_row, outcomes))
    reasons = Counter(each.reason for outcome in outcomes for each in outcome.evidence or () if each.kind == "not-run")
    terminal.say()
    for reason, count in reasons.items():
        terminal.say((f"{count} not run: ", "yellow"), f"{reason}.")
    if published:
        _show_published(terminal, published)


def evidence_summary(evidence: Sequence[Evidence]) -> str:
    """Extra runs, in clean rooms or on an old CPU, count only where they failed or were not run."""
    counted = sorted((each for each in evidence if not each.room or not each.passed), key=lambda e: -strength(e.kind))
    kinds = Counter("FAILED" if each.failed else each.kind for each in counted)
    speedups = [each.speedup for each in counted if each.speedup]
    text = ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none"
    return text + (f" ({max(speedups):.0f}× the CPU)" if speedups and max(speedups) >= 2 else "")


def _show_published(terminal: Terminal, published: "Published") -> None:
    size = human_size(sum(pack.size for pack in published.uploaded))
    moved = f"; channel {published.channel}" if published.channel else ""
    if published.dry_run:
        for pack in published.uploaded:
            terminal.say(f"would upload {pack.path} ({human_size(pack.size)})")
        terminal.say(("Dry run: ", "bold"), f"{published.address} would take {size}{moved}.")
    elif published.is_new:
        terminal.say(("Published ", "bold green"), f"{published.address} ({size} uploaded{moved}).")
    else:
        terminal.say(("Already published: ", "bold green"), f"{published.address}{moved}.")


def _row(outcome: "Outcome") -> tuple[Cell, ...]:
    target, size = outcome.planned.target, sum(pack.size for pack in outcome.packs)
    if outcome.errors or (outcome.audit and outcome.audit.errors):
        tests = "stopped by an error" if outcome.errors else "stopped by the audit"
    else:
        tests = "" if outcome.evidence is None else evidence_summary(outcome.evidence)
    gpus = _gpus(target) if not (outcome.audit and outcome.audit.errors) else ""
    style = "green" if outcome.ok else "bold red"
    return (
        (target.id, style),
        human_size(size) if size else "",
        gpus,
        (tests, "" if outcome.ok else style),
        duration(outcome.seconds),
    )


def _hint(failure: Evidence) -> str:
    if "signal 4" in failure.reason:
        return "It uses instructions past the promised CPU. Remove -march=native, or promise a higher `cpu`."
    if "proves nothing" in failure.reason:
        return "Make it fail without a GPU: a strict flag, an `expect` that only a GPU gives, or `compare.min_speedup`."
    return "Mend the program or the test. Nothing is published while a test fails."


def _system(target: Target) -> str:
    return ", ".join(filter(None, (target.supports.glibc and f"glibc {target.supports.glibc}", target.supports.cpu)))


def _gpus(target: Target) -> str:
    promise = target.supports
    if not promise.gpus:
        return "any" if family(target.toolkit).gpu else "-"
    return f"{' '.join(promise.gpus)}, driver {cuda.branch(promise.driver or '')}+"


def _gpu_code(part: PartBuild) -> list[str]:
    ptx = [f"compute_{sm(part.platform.ptx)}"] if part.platform.ptx else []
    return [*(f"sm_{sm(arch)}" for arch in part.platform.sass), *ptx]
