"""`init`, `doctor` and `images`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship import events
from gpuship.cli.command import Reply, command
from gpuship.cli.release_tasks import CONFIG, Text, load_plan, running
from gpuship.cli.screen import Cell
from gpuship.cli.terminal import Terminal
from gpuship.errors import ReleaseError
from gpuship.events import Stage

if TYPE_CHECKING:
    from gpuship.records.plan import Plan
    from gpuship.release.doctor import Ability


@command
def init(terminal: Terminal, config: str = CONFIG, schema: bool = False, json: bool = False) -> Reply:
    """Start a project: write matrix.yaml, tasks.py, noxfile.py and the workflow. It overwrites nothing."""
    from gpuship.cli.scaffold import scaffold

    if schema:
        from gpuship.matrix.reference import json_schema

        terminal.json = True
        return Reply(json_schema(), lambda: None)
    result = scaffold(Path(config))

    def show() -> None:
        for name in result.written:
            terminal.say(("wrote ", "green"), name)
        for name in result.kept:
            terminal.say(("kept  ", "yellow"), f"{name}, which was there already")
        terminal.say("\n" + "\n".join(result.advice))

    return Reply(result, show)


@command
def doctor(terminal: Terminal, config: str = CONFIG, target: Sequence[str] = (), json: bool = False) -> Reply:
    """Say what this machine can build and run, and how to get the rest."""
    from gpuship.release.doctor import machine_abilities, target_abilities

    has_config = config != CONFIG or Path(config).exists()
    targets = list(target_abilities(load_plan(config, target))) if has_config else []
    machine = list(machine_abilities())

    def show() -> None:
        terminal.table(("this machine", ""), ((each.name, _cell(each)) for each in machine))
        if targets:
            terminal.say()
            terminal.table(("target", "build", "test"), ((t.id, _cell(t.build), _cell(t.test)) for t in targets))

    return Reply({"machine": machine, "targets": targets}, show)


@command
def images(
    terminal: Terminal,
    config: str = CONFIG,
    target: Sequence[str] = (),
    version: Text = None,
    json: bool = False,
    explain: bool = False,
    jobs: Text = None,
    load: Sequence[str] = (),
    push: bool = False,
    builder: bool = False,
) -> Reply:
    """Make and test a runtime image for each Linux target."""
    from gpuship.cli import reports
    from gpuship.release import imaging
    from gpuship.smoke.images import connect

    plan = load_plan(config, target, version)
    if builder:
        return _builder_image(terminal, plan, push=push)
    plan, client = imaging.imageable(plan), connect()
    with running(plan, jobs, load) as run:
        outcomes = run.through((Stage.BUNDLE, Stage.AUDIT))
        reports.show_problems(terminal, outcomes)
        if not all(outcome.ok for outcome in outcomes):
            raise ReleaseError("No image was made.")
        built = imaging.make_images(client, run, outcomes, push=push)
    rows = [(image.tag, reports.evidence_summary(image.evidence)) for image in built]
    return Reply({"images": built}, lambda: terminal.table(("image", "tests"), rows))


def _builder_image(terminal: Terminal, plan: "Plan", *, push: bool) -> Reply:
    from gpuship.smoke import images as docker

    tag = f"{plan.image.repository if plan.image else plan.name.lower()}:builder"
    client = docker.connect()
    with events.step(Stage.IMAGE, tag):
        docker.build_builder(client, plan.lock_file, tag, (plan.image and plan.image.base) or docker.DEFAULT_BASE)
        if push:
            docker.push(client, tag)
    return Reply(
        {"images": [{"tag": tag}]}, lambda: terminal.say(f'Release with: docker run --rm -v "$PWD:/src" {tag}')
    )


def _cell(ability: "Ability") -> Cell:
    return (ability.detail, "") if ability.ok else (f"no: {ability.detail}", "yellow")


TASKS = (init, doctor, images)
