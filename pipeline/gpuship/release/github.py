"""The job matrices of the release workflow."""

from typing import Any

from gpuship.compat.systems import port_of
from gpuship.compat.vendors import vendor_of
from gpuship.errors import ConfigError
from gpuship.records.plan import PartBuild, Plan, PlannedTarget
from gpuship.records.target import Compiler, Target
from gpuship.toolchains import catalog

_MOST_JOBS = 256
_CROSS_BUILDER = "linux"  # the key under `runners` of the machine that builds for every other
_NATIVE_ONLY = (Compiler.MSVC, Compiler.NVCC)


def job_matrices(plan: Plan) -> dict[str, Any]:
    if max(len(plan.parts), len(plan.targets)) > _MOST_JOBS:
        raise ConfigError(f"GitHub runs at most {_MOST_JOBS} jobs in a matrix.", "Release fewer targets.")
    return {
        "version": plan.version,
        "parts": [{"id": part.id, "runner": _builder(plan, part)} for part in plan.parts],
        "targets": [_test_job(plan, planned) for planned in plan.targets],
    }


def _test_job(plan: Plan, planned: PlannedTarget) -> dict[str, Any]:
    return {"id": planned.target.id, "runner": _tester(plan, planned.target), "artifacts": _pattern(planned.parts)}


def _builder(plan: Plan, part: PartBuild) -> tuple[str, ...]:
    """A part is built where the hardest of its needs can be, since its job builds those too."""
    for built in (part, *part.all_needs):
        platform = built.platform
        if platform.system or catalog.route(platform) in _NATIVE_ONLY:
            return plan.runners[port_of(platform.os, platform.arch).runner]
    return plan.runners[_CROSS_BUILDER]


def _tester(plan: Plan, target: Target) -> tuple[str, ...]:
    """The config need not name a runner with a GPU."""
    port = port_of(target.os, target.arch)
    if vendor_of(target.toolkit) and port.gpu_runner and plan.runners[port.gpu_runner]:
        return plan.runners[port.gpu_runner]
    return plan.runners[port.runner]


def _pattern(parts: tuple[PartBuild, ...]) -> str:
    """A glob of artifact names."""
    ids = ",".join(part.id for part in parts)
    if len(parts) == 1:  # braces need two choices
        return f"part-{ids}"
    return "part-{" + ids + "}"
