"""`init`, `doctor` and `images`."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.cli import flags
from gpuship.cli.command import Reply, command
from gpuship.cli.flags import Given
from gpuship.cli.release_tasks import load_plan, running
from gpuship.cli.screen import Cell
from gpuship.cli.terminal import Terminal

if TYPE_CHECKING:
    from gpuship.release.doctor import Ability


@command(flags.CONFIG, flags.SCHEMA)
def init(terminal: Terminal, given: Given) -> Reply:
    """Start a project: write matrix.yaml, tasks.py, noxfile.py and the workflow. It overwrites nothing."""
    from gpuship.cli.scaffold import scaffold

    if given[flags.SCHEMA]:
        from gpuship.matrix.reference import json_schema

        terminal.json = True
        return Reply(json_schema())
    result = scaffold(Path(given[flags.CONFIG]))

    def show() -> None:
        for name in result.written:
            terminal.say(("wrote ", "green"), name)
        for name in result.kept:
            terminal.say(("kept  ", "yellow"), f"{name}, which was there already")
        terminal.say("\n" + "\n".join(result.advice))

    return Reply(result, show)


@command(flags.CONFIG, flags.TARGET)
def doctor(terminal: Terminal, given: Given) -> Reply:
    """Say what this machine can build and run, and how to get the rest."""
    from gpuship.release.doctor import machine_abilities, target_abilities

    targets = []
    names_a_config = given[flags.CONFIG] != flags.CONFIG.default
    if names_a_config or Path(flags.CONFIG.default).exists():
        targets = list(target_abilities(load_plan(given)))
    machine = list(machine_abilities())

    def show() -> None:
        terminal.table(("this machine", ""), [(ability.name, _cell(ability)) for ability in machine])
        if targets:
            rows = [(target.id, _cell(target.build), _cell(target.test)) for target in targets]
            terminal.say()
            terminal.table(("target", "build", "test"), rows)

    return Reply({"machine": machine, "targets": targets}, show)


@command(flags.CONFIG, flags.TARGET, flags.VERSION, flags.EXPLAIN, flags.JOBS, flags.LOAD, flags.PUSH, flags.BUILDER)
def images(terminal: Terminal, given: Given) -> Reply:
    """Make and test a runtime image for each Linux target."""
    from gpuship.cli import reports
    from gpuship.release import imaging

    plan = load_plan(given)
    if given[flags.BUILDER]:
        tag = imaging.make_builder(plan, push=given[flags.PUSH])
        advice = f'Release with: docker run --rm -v "$PWD:/src" {tag}'
        return Reply({"images": [{"tag": tag}]}, lambda: terminal.say(advice))

    imager = imaging.Imager(plan)
    with running(imager.plan, given) as run:
        outcomes = run.through(imaging.EARLIER_STAGES)
        reports.show_problems(terminal, outcomes)
        built = imager.make(run, outcomes)
        if given[flags.PUSH]:
            imager.push(built, outcomes)
    rows = [(image.tag, reports.evidence_summary(image.evidence)) for image in built]
    return Reply({"images": built}, lambda: terminal.table(("image", "tests"), rows))


def _cell(ability: "Ability") -> Cell:
    if ability.ok:
        return ability.detail
    return f"no: {ability.detail}", "yellow"


TASKS = (init, doctor, images)
