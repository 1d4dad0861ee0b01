"""The stages of a release. Each also does whatever earlier work it lacks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.cli import actions
from gpuship.cli.command import Reply, command, error_json, whole_number
from gpuship.cli.terminal import Terminal
from gpuship.compat.tables import nearest
from gpuship.errors import GpushipError, InputError, ReleaseError
from gpuship.events import Stage

if TYPE_CHECKING:
    from gpuship.publish.publisher import Published
    from gpuship.records.plan import Plan
    from gpuship.release.outcome import Outcome
    from gpuship.release.run import Run

Text = str | None
CONFIG = "matrix.yaml"


def load_plan(config: str, target: Sequence[str] = (), version: Text = None, to: Text = None) -> "Plan":
    from gpuship.matrix.planner import make_plan

    return make_plan(Path(config), version=version, targets=target, to=to)


@contextmanager
def running(made: "Plan", jobs: Text, load: Sequence[str] = ()) -> Iterator["Run"]:
    """A run as --jobs and --load ask for it."""
    from gpuship.release import handover
    from gpuship.release.run import open_run

    with open_run(made, jobs=whole_number("--jobs", jobs, 1), may_build=not load) as run:
        handover.load(made, map(Path, load))
        yield run


@command
def plan(
    terminal: Terminal,
    config: str = CONFIG,
    target: Sequence[str] = (),
    version: Text = None,
    to: Text = None,
    json: bool = False,
    github: bool = False,
) -> Reply:
    """Show the targets and part builds of the config."""
    from gpuship.cli import reports

    made = load_plan(config, target, version, to)
    if not github:
        return Reply(reports.plan_json(made), lambda: reports.show_plan(terminal, made))
    from gpuship.release.github import job_matrices

    matrices = job_matrices(made)
    actions.set_outputs(matrices)
    terminal.json = True
    return Reply(matrices, lambda: None)


@command
def build(
    terminal: Terminal,
    config: str = CONFIG,
    target: Sequence[str] = (),
    version: Text = None,
    to: Text = None,
    json: bool = False,
    explain: bool = False,
    jobs: Text = None,
    part: Sequence[str] = (),
) -> Reply:
    """Build every part."""
    return _make_parts(terminal, load_plan(config, target, version, to), Stage.BUILD, part, jobs, None)


@command
def bundle(
    terminal: Terminal,
    config: str = CONFIG,
    target: Sequence[str] = (),
    version: Text = None,
    to: Text = None,
    json: bool = False,
    explain: bool = False,
    jobs: Text = None,
    part: Sequence[str] = (),
    save: Text = None,
) -> Reply:
    """Write each part's packs, with the libraries that a bare machine lacks."""
    return _make_parts(terminal, load_plan(config, target, version, to), Stage.BUNDLE, part, jobs, save)


@command
def audit(
    terminal: Terminal,
    config: str = CONFIG,
    target: Sequence[str] = (),
    version: Text = None,
    to: Text = None,
    json: bool = False,
    explain: bool = False,
    jobs: Text = None,
    load: Sequence[str] = (),
) -> Reply:
    """Prove each target's promise from its packs."""
    made = load_plan(config, target, version, to)
    return _reply(terminal, made, _outcomes(made, (Stage.BUNDLE, Stage.AUDIT), jobs, load))


@command
def smoke(
    terminal: Terminal,
    config: str = CONFIG,
    target: Sequence[str] = (),
    version: Text = None,
    to: Text = None,
    json: bool = False,
    explain: bool = False,
    jobs: Text = None,
    load: Sequence[str] = (),
    save: Text = None,
    allow_not_run: bool = False,
) -> Reply:
    """Run the tests on the unpacked packs, and record the evidence."""
    from gpuship.release import handover

    made = load_plan(config, target, version, to)
    outcomes = _outcomes(made, (Stage.BUNDLE, Stage.SMOKE), jobs, load)
    if save:
        handover.save_results(made, Path(save))
    ran = any(each.passed and not each.automatic for outcome in outcomes for each in outcome.evidence or ())
    idle = ReleaseError(
        "No test ran at all.", "Add `smoke` tests, and see `gpuship doctor` for what this machine lacks."
    )
    is_idle = not ran and not allow_not_run and all(outcome.ok for outcome in outcomes)
    return _reply(terminal, made, outcomes, error=idle if is_idle else None)


@command
def release(
    terminal: Terminal,
    config: str = CONFIG,
    target: Sequence[str] = (),
    version: Text = None,
    to: Text = None,
    json: bool = False,
    explain: bool = False,
    jobs: Text = None,
    load: Sequence[str] = (),
    partial: bool = False,
    dry_run: bool = False,
) -> Reply:
    """Build, bundle, audit and smoke-test every target, and publish if all of that held."""
    from gpuship.release.publishing import check_publishable, publish_outcomes

    made = load_plan(config, target, version, to)
    check_publishable(made, partial=partial, dry_run=dry_run)
    with running(made, jobs, load) as run:
        outcomes = run.through((Stage.BUNDLE, Stage.AUDIT, Stage.SMOKE))
        if not all(outcome.ok for outcome in outcomes):
            return _reply(terminal, made, outcomes, error=ReleaseError("Nothing was published."))
        try:
            return _reply(terminal, made, outcomes, publish_outcomes(made, outcomes, dry_run=dry_run))
        except GpushipError as error:
            return _reply(terminal, made, outcomes, error=error)


def _outcomes(made: "Plan", stages: Sequence[Stage], jobs: Text, load: Sequence[str]) -> list["Outcome"]:
    with running(made, jobs, load) as run:
        return run.through(stages)


def _make_parts(terminal: Terminal, made: "Plan", stage: Stage, ids: Sequence[str], jobs: Text, save: Text) -> Reply:
    from gpuship.release import handover

    known = {part.id: part for part in made.parts}
    for id in (id for id in ids if id not in known):
        raise InputError(f"--part {id} is not a part build of {made.config}.", nearest(id, known))
    parts = [known[id] for id in ids] or list(made.parts)
    if ids:
        with running(made, jobs) as run:
            errors = run.only_parts(parts, stage)
        for error in errors:
            terminal.error(error)
        status = max((error.exit_status for error in errors), default=0)
        reply = Reply({"parts": ids, "errors": [error_json(error) for error in errors]}, lambda: None, status)
    else:
        reply = _reply(terminal, made, _outcomes(made, (stage,), jobs, ()))
    if save and not reply.status:
        handover.save_packs(made, parts, Path(save), with_data=not ids)
    return reply


def _reply(
    terminal: Terminal,
    made: "Plan",
    outcomes: list["Outcome"],
    published: "Published | None" = None,
    error: GpushipError | None = None,
) -> Reply:
    from gpuship.cli import reports

    def show() -> None:
        reports.show_run(terminal, outcomes, published)
        if error:
            terminal.error(error)

    reports.show_problems(terminal, outcomes)
    reports.summarise(made, outcomes)
    if error and terminal.json:
        terminal.error(error)
    errors = [*(each for outcome in outcomes for each in outcome.errors), *([error] if error else [])]
    status = max([int(not all(outcome.ok for outcome in outcomes)), *(each.exit_status for each in errors)])
    document = reports.run_json(made, outcomes, published) | ({"error": error_json(error)} if error else {})
    return Reply(document, show, status)


_PUBLISH = "Publish what has been built and tested, doing first whatever of that is missing."
TASKS = (release, plan, build, bundle, audit, smoke, replace(release, name="publish", summary=_PUBLISH))
