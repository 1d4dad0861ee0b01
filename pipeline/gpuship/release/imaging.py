"""Builds a runtime image for each Linux target, tests it, and only then tags and pushes it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpuship import events
from gpuship.errors import ConfigError, ReleaseError
from gpuship.host.machine import host_arch
from gpuship.matrix.version import source_commit
from gpuship.records.plan import Plan
from gpuship.records.settings import ImageSettings
from gpuship.records.smoke import Evidence
from gpuship.release.outcome import Outcome
from gpuship.release.run import Run
from gpuship.smoke import images
from gpuship.smoke.containers import Container


@dataclass(frozen=True)
class BuiltImage:
    target: str
    tag: str
    evidence: tuple[Evidence, ...]


def imageable(plan: Plan) -> Plan:
    """The plan, less the targets whose image could not be tested here."""
    if plan.image is None:
        raise ConfigError(
            f"{plan.config} has no `image`.", "Add `image: {repository: NAME, entrypoint: [bin/PROGRAM]}`."
        )
    linux = [planned for planned in plan.targets if planned.target.os == "linux"]
    for target in (planned.target for planned in linux if planned.target.arch != host_arch()):
        events.warn(f"No image for {target.id} here: make it on an {target.arch} machine.")
    targets = tuple(planned for planned in linux if planned.target.arch == host_arch())
    if not targets:
        raise ConfigError(f"No target is for Linux on {host_arch()}.", "Images are made for such targets only.")
    return replace(plan, targets=targets)


def make_images(client: Any, run: Run, outcomes: Sequence[Outcome], *, push: bool) -> list[BuiltImage]:
    assert run.plan.image is not None
    built = [_make(client, run, run.plan.image, outcome) for outcome in outcomes]
    if push:
        for image in (image for image in built if not any(each.passed for each in image.evidence)):
            raise ReleaseError(
                f"No test ran in {image.tag}, so nothing was pushed.", "Add a test, or use a GPU machine."
            )
        for image in built:
            with events.step(events.Stage.PUSH, image.tag):
                images.push(client, image.tag)
    return built


def _make(client: Any, run: Run, settings: ImageSettings, outcome: Outcome) -> BuiltImage:
    plan, target = run.plan, outcome.planned.target
    tag = images.tag_of(settings, plan.version, target)
    with events.step(events.Stage.IMAGE, tag):
        id = images.build_runtime(client, plan, settings, target, outcome.packs, source_commit(plan.workspace.root))
        evidence = tuple(run.tester.in_image(outcome.planned, outcome.packs, Container(id, images.ROOT)))
        for failure in (each for each in evidence if each.failed):
            raise ReleaseError(
                f"In the image {tag}, the test {failure.test!r} {failure.reason}",
                "Check that `image.base` has what it needs.",
            )
        client.api.tag(id, *tag.rsplit(":", 1))
    return BuiltImage(target.id, tag, evidence)
