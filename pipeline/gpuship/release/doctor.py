"""What this machine can build and run, and how to get the rest."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from gpuship.build.builder import check_buildable
from gpuship.errors import GpushipError
from gpuship.host.files import cache_home
from gpuship.host.machine import this_machine
from gpuship.records.plan import PartBuild, Plan, PlannedTarget
from gpuship.smoke.containers import docker_client
from gpuship.smoke.gpus import GpuFinder
from gpuship.smoke.qemu import find_qemu
from gpuship.smoke.runner import NotRunError
from gpuship.smoke.tester import Tester
from gpuship.smoke.wine import find_wine
from gpuship.toolchains import catalog
from gpuship.toolchains.lock import Lock
from gpuship.toolchains.toolbox import Toolbox
from gpuship.work.budget import default_jobs


@dataclass(frozen=True)
class Ability:
    name: str
    ok: bool
    detail: str  # what is there, or how to get it


@dataclass(frozen=True)
class TargetAbility:
    id: str
    build: Ability
    test: Ability


def machine_abilities() -> Iterator[Ability]:
    here = this_machine()
    glibc = f", glibc {here.glibc}" if here.glibc else ""
    yield Ability("system", True, f"{here.os} on {here.arch}, {here.cpu}{glibc}, {default_jobs()} jobs")
    yield Ability("toolchains", True, f"kept in {cache_home()}")
    gpus = ", ".join(gpu.name for gpu in here.gpus or ()) + (f", driver {here.driver}" if here.driver else "")
    yield Ability("GPU", bool(gpus), gpus or "for GPU tests, run `gpuship smoke` on a machine with one")
    adapters = ", ".join(name for _, _, name in GpuFinder().vulkan_adapters)
    yield Ability("Vulkan", bool(adapters), adapters or "for Vulkan tests: apt install mesa-vulkan-drivers")
    if here.os == "linux":
        yield _program("Wine", find_wine(), "for Windows tests: apt install wine wine64")
        yield _program("QEMU", find_qemu(str(here.arch)), "to test on the oldest promised CPU: apt install qemu-user")
        yield _program("osslsigncode", shutil.which("osslsigncode"), "to sign with a key: apt install osslsigncode")
    try:
        yield Ability("Docker", True, docker_client().version()["Version"])
    except NotRunError as reason:
        yield Ability("Docker", False, f"{reason}; it is needed for `in:` tests and `gpuship images`")


def target_abilities(plan: Plan) -> Iterator[TargetAbility]:
    toolbox = Toolbox(Lock(plan.lock_file), system=plan.system)
    tester = Tester(plan.workspace, toolbox, ExitStack())
    for planned in plan.targets:
        problem = next(filter(None, (_why_not_built(part, toolbox) for part in planned.parts)), None)
        routes = ", ".join(dict.fromkeys(catalog.route(part.platform) for part in planned.parts))
        yield TargetAbility(
            planned.target.id, Ability("build", not problem, problem or routes), _testing(planned, tester)
        )


def _why_not_built(part: PartBuild, toolbox: Toolbox) -> str | None:
    try:
        check_buildable(part, toolbox)
    except GpushipError as error:
        return str(error)
    return None


def _testing(planned: PlannedTarget, tester: Tester) -> Ability:
    try:
        runner = tester.runner_for(planned.target)
    except NotRunError as reason:
        return Ability("test", False, str(reason))
    how = "natively" if runner.kind == "native" else f"under {runner.name}"
    try:
        if any(test.gpu == "required" for test in planned.tests):
            how += f", on {tester.device_for(planned.target, runner).name}"
    except NotRunError as reason:
        how += f"; no GPU tests, since {reason}"
    return Ability("test", True, how)


def _program(name: str, path: str | None, remedy: str) -> Ability:
    return Ability(name, path is not None, path or remedy)
