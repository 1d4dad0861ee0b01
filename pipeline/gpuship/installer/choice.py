"""Chooses a version's best target for a machine, and says why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuship.compat import cuda, machines
from gpuship.compat.tables import numbers, table
from gpuship.compat.toolkits import family, toolkit_version
from gpuship.errors import InstallError
from gpuship.records.machine import Gpu, Machine
from gpuship.records.manifest import Manifest, ReleasedTarget


@dataclass(frozen=True)
class Choice:
    target: ReleasedTarget
    reason: str
    fell_back: bool = False  # the machine has a GPU that this target does not use


@dataclass(frozen=True)
class _Fit:
    target: ReleasedTarget
    verdicts: dict[Gpu, cuda.Verdict]

    @property
    def served(self) -> list[Gpu]:
        return [gpu for gpu, verdict in self.verdicts.items() if verdict.runs]

    @property
    def merit(self) -> tuple[object, ...]:
        native = sum(verdict.gpu_code == "native" for verdict in self.verdicts.values())
        promised = [numbers(gpu) for gpu in self.target.supports.gpus]
        closest = [max((p for p in promised if p <= numbers(gpu.capability or "")), default=()) for gpu in self.served]
        toolkit = self.target.toolkit
        return family(toolkit).rank, len(self.served), native, numbers(toolkit_version(toolkit)), closest


def choose(manifest: Manifest, machine: Machine, has_library: Callable[[str], bool], *, require_gpu: bool) -> Choice:
    usable, unusable = _sift(manifest, machine, has_library)
    gpus = machine.gpus or ()
    fits = [
        _Fit(target, {gpu: machines.gpu_verdict(target, target.gpu_code, gpu, machine.driver) for gpu in gpus})
        for target in usable
        if family(target.toolkit).gpu
    ]
    refusals = [
        *unusable,
        *((fit.target, next(iter(fit.verdicts.values()))) for fit in fits if gpus and not fit.served),
    ]
    if serving := [fit for fit in fits if fit.served]:
        best = max(serving, key=lambda fit: fit.merit)
        others = [each for each in refusals if each[0].toolkit != best.target.toolkit]
        return Choice(best.target, f"{_machine(machine)}: {_how(best)}.{_why_not(others)}")
    remedy = next(
        (verdict.remedy for _, verdict in refusals if verdict.code != "gpu-not-covered" and verdict.remedy), ""
    )
    remedy = remedy or (
        "Ask its publisher for a build for this GPU." if gpus else "If there is a GPU, install its driver."
    )
    for_cpu = next((target for target in usable if not family(target.toolkit).gpu), None)
    if for_cpu is None or require_gpu:
        kind = "GPU build" if require_gpu else "build"
        message = f"{_machine(machine)}: {manifest.name} {manifest.version} has no {kind} for this machine."
        raise InstallError(message + _why_not(refusals), remedy)
    offers_gpu = bool(fits) or any(family(target.toolkit).gpu for target, _ in unusable)
    advice = f"{_why_not(refusals)} {remedy}" if offers_gpu or gpus else ""
    return Choice(for_cpu, f"{_machine(machine)}: the CPU build.{advice}", fell_back=bool(gpus))


def _sift(
    manifest: Manifest, machine: Machine, has_library: Callable[[str], bool]
) -> tuple[list[ReleasedTarget], list[tuple[ReleasedTarget, cuda.Verdict]]]:
    """The targets that would start on the machine, and why the others for its platform would not."""
    known = [t for t in manifest.targets if t.toolkit.partition("-")[0] in table("toolkits")["families"]]
    candidates = [target for target in known if (target.os, target.arch) == (machine.os, machine.arch)]
    if not candidates:
        offered = ", ".join(dict.fromkeys(f"{target.os} on {target.arch}" for target in known)) or "newer installers"
        message = f"{manifest.name} {manifest.version} has no build for {machine.os} on {machine.arch}."
        raise InstallError(message, f"It has builds for {offered}.")
    usable, unusable = [], []
    for target in candidates:
        if mismatch := machines.system_mismatch(target, machine):
            unusable.append((target, cuda.Verdict("fails", reason=mismatch, remedy="Use a newer system.")))
        elif lacking := ", ".join(name for name in target.machine_libraries if not has_library(name)):
            reason, remedy = f"needs {lacking} on the machine", f"Install {lacking} where the loader finds it."
            unusable.append((target, cuda.Verdict("fails", reason=reason, remedy=remedy)))
        else:
            usable.append(target)
    return usable, unusable


def _machine(machine: Machine) -> str:
    names = " and ".join(dict.fromkeys(map(_name, machine.gpus or ()))) or "No GPU"
    return f"{names}, driver {machine.driver}" if machine.driver and machine.gpus else names


def _name(gpu: Gpu) -> str:
    return gpu.name or f"GPU {gpu.capability}"


def _how(fit: _Fit) -> str:
    text = fit.target.toolkit
    if fit.target.supports.gpus:
        is_jit = any(verdict.gpu_code == "jit" for verdict in fit.verdicts.values())
        text += ", PTX that the driver compiles at the first start" if is_jit else ", native code"
    unserved = [_name(gpu) for gpu in fit.verdicts if gpu not in fit.served]
    return text + (f", but not for {' and '.join(unserved)}" if unserved else "")


def _why_not(refusals: Sequence[tuple[ReleasedTarget, cuda.Verdict]]) -> str:
    reasons: dict[str, str] = {}
    for target, verdict in refusals:
        is_uncovered = verdict.code == "gpu-not-covered"
        if not is_uncovered or target.toolkit not in reasons:
            reasons[target.toolkit] = verdict.reason.partition(":")[0] if is_uncovered else verdict.reason
    return "".join(f" {toolkit} {reason}." for toolkit, reason in reasons.items())
