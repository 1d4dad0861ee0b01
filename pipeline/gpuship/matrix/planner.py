"""Puts the plan together."""

import fnmatch
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuship.compat.findings import FINDINGS
from gpuship.compat.tables import nearest
from gpuship.errors import InputError
from gpuship.matrix import promises
from gpuship.matrix.cells import Cell, check_selectors, expand_matrix
from gpuship.matrix.config import Loaded, load_config
from gpuship.matrix.parts import PartResolver, check_parts, parts_in
from gpuship.matrix.tests import tests_for
from gpuship.matrix.version import release_version
from gpuship.records.audit import Waiver
from gpuship.records.plan import Plan, PlannedTarget
from gpuship.records.settings import ImageSettings, PublishSettings, Requirement
from gpuship.records.target import Target
from gpuship.records.text import check_segment, fill
from gpuship.store import locate
from gpuship.toolchains import catalog


def make_plan(path: Path, *, version: str | None = None, targets: Sequence[str] = (), to: str | None = None) -> Plan:
    loaded = load_config(path)
    config, path = loaded.config, path.absolute().parent.resolve() / path.name
    version = release_version(path.parent, version)
    with loaded.blaming("cache"):
        cache = config.cache and locate(config.cache, path.parent)
    plan = Plan(
        name=config.name,
        version=version,
        config=path,
        targets=_targets(loaded, version),
        publish=publish_settings(loaded, to),
        allow=_waivers(loaded),
        image=_image(loaded, version),
        system=config.toolchains == "system",
        cache=cache,
        runners={name: tuple(labels) for name, labels in config.runners.model_dump(by_alias=True).items()},
    )
    return _select(plan, targets) if targets else plan


def publish_settings(loaded: Loaded, to: str | None) -> PublishSettings:
    section = loaded.config.publish
    with loaded.blaming("publish"):
        configured = locate(section.to, loaded.document.path.absolute().parent.resolve())
    chosen = configured if to is None else locate(to, Path.cwd())
    return PublishSettings(
        to=chosen,
        url=section.url if chosen == configured else None,
        channel=None if section.channel.lower() == "none" else section.channel,
        require={channel: tuple(map(Requirement, needs)) for channel, needs in section.require.items()},
        unsafe_writes=section.unsafe_writes,
        key=loaded.config.sign.manifest,
    )


def _targets(loaded: Loaded, version: str) -> tuple[PlannedTarget, ...]:
    cells = expand_matrix(loaded)
    for name, part in loaded.config.parts.items():
        check_selectors(loaded, ("parts", name), part, cells)
    for index, test in enumerate(loaded.config.smoke):
        check_selectors(loaded, ("smoke", index), test, cells)
    promises.check_promised_toolkits(loaded, cells)
    promised = promises.assign_machines(loaded, [each for cell in cells for each in _promised(loaded, cell)])
    check_parts(loaded, cells)
    resolver, planned = PartResolver(loaded, cells), []
    for each in promised:
        values = _placeholders(loaded.config.name, version, each.target)
        parts = resolver.builds(each, values)
        tests = tests_for(loaded, each.cell, [part.name for part in parts], values)
        planned.append(PlannedTarget(each.target, parts, tests, _archive(loaded, values)))
    files = [(each.archive, each.target.os) for each in planned if each.archive]
    if len(set(files)) < len(files):
        raise loaded.error(("archive",), "Two targets would have the same file name.", "Put {target} in it.")
    return tuple(planned)


def _promised(loaded: Loaded, cell: Cell) -> list[promises.Promised]:
    whole = promises.promised_for(loaded, cell)
    split = whole.sass and any(part.split for part in parts_in(loaded, cell).values())
    return promises.split_by_gpu(whole) if split else [whole]


def _placeholders(name: str, version: str, target: Target) -> dict[str, str]:
    return {
        "name": name,
        "version": version,
        "target": target.id,
        "os": target.os,
        "arch": target.arch,
        "triple": catalog.TRIPLES[target.os, target.arch],
        "exe": ".exe" if target.os == "windows" else "",
    }


def _archive(loaded: Loaded, values: dict[str, str]) -> str | None:
    if loaded.config.archive is None:
        return None
    with loaded.blaming("archive"):
        name = fill(loaded.config.archive, values).removesuffix(".tar.gz").removesuffix(".zip")
        return check_segment("archive name", name)


def _waivers(loaded: Loaded) -> tuple[Waiver, ...]:
    for index, allow in enumerate(loaded.config.allow):
        if allow.code not in FINDINGS:
            raise loaded.error(("allow", index, "code"), "No finding has this code.", nearest(allow.code, FINDINGS))
    return tuple(Waiver(allow.code, allow.file, allow.reason) for allow in loaded.config.allow)


def _image(loaded: Loaded, version: str) -> ImageSettings | None:
    image, values = loaded.config.image, {"name": loaded.config.name, "version": version}
    if image is None:
        return None
    entrypoint = tuple(fill(word, values) for word in image.entrypoint)
    env = {name: fill(text, values) for name, text in image.env.items()}
    return ImageSettings(image.repository, image.base, entrypoint, env, image.dockerfile)


def _select(plan: Plan, globs: Sequence[str]) -> Plan:
    ids = [planned.target.id for planned in plan.targets]
    chosen: set[str] = set()
    for glob in globs:
        if not (found := fnmatch.filter(ids, glob.lower())):
            raise InputError(f"--target {glob} matches no target of {plan.config}.", nearest(glob, ids))
        chosen |= set(found)
    targets = tuple(planned for planned in plan.targets if planned.target.id in chosen)
    return replace(plan, targets=targets, left_out=tuple(id for id in ids if id not in chosen))
