"""The job matrices of the release workflow."""

from typing import Any

from gpuship.compat.toolkits import family
from gpuship.errors import ConfigError
from gpuship.records.plan import PartBuild, Plan
from gpuship.records.target import Target
from gpuship.toolchains import catalog

_MOST_JOBS = 256


def job_matrices(plan: Plan) -> dict[str, Any]:
    if max(len(plan.parts), len(plan.targets)) > _MOST_JOBS:
        raise ConfigError(f"GitHub runs at most {_MOST_JOBS} jobs in a matrix.", "Release fewer targets.")
    return {
        "version": plan.version,
        "parts": [{"id": part.id, "runner": _builder(plan, part)} for part in plan.parts],
        "targets": [
            {"id": each.target.id, "runner": _tester(plan, each.target), "artifacts": _pattern(each.parts)}
            for each in plan.targets
        ],
    }


def _builder(plan: Plan, part: PartBuild) -> tuple[str, ...]:
    """A part is built where the hardest of its needs can be, since its job builds those too."""
    platforms = [each.platform for each in (part, *part.all_needs)]
    if any(catalog.route(each) == "msvc" or (each.system and each.os == "windows") for each in platforms):
        return plan.runners["windows"]
    is_native_only = any(catalog.route(each) == "nvcc" or each.system for each in platforms)
    return plan.runners["linux-aarch64" if is_native_only and part.platform.arch == "aarch64" else "linux"]


def _tester(plan: Plan, target: Target) -> tuple[str, ...]:
    plain = plan.runners[target.os if target.arch == "x86_64" else f"{target.os}-{target.arch}"]
    with_gpu = plan.runners["windows-gpu" if target.os == "windows" else "gpu"]
    return with_gpu if with_gpu and family(target.toolkit).gpu and target.arch == "x86_64" else plain


def _pattern(parts: tuple[PartBuild, ...]) -> str:
    """A glob of artifact names. Braces need two choices."""
    ids = [part.id for part in parts]
    return f"part-{{{','.join(ids)}}}" if len(ids) > 1 else f"part-{ids[0]}"
