"""Chooses a version's best target for a machine, and says why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuship.compat.machines import system_mismatch
from gpuship.compat.tables import numbers
from gpuship.compat.toolkits import toolkit_version
from gpuship.compat.vendors import GpuVendor, is_known_toolkit, vendor_of
from gpuship.compat.verdict import CodeVerdict, Verdict
from gpuship.errors import InstallError
from gpuship.records.machine import Gpu, Machine
from gpuship.records.manifest import Manifest, ReleasedTarget

Version = tuple[int, ...]


@dataclass(frozen=True)
class Choice:
    target: ReleasedTarget
    reason: str
    fell_back: bool = False  # the machine has a GPU that this target does not use


class _Refusal(NamedTuple):
    target: ReleasedTarget
    verdict: Verdict


class _Merit(NamedTuple):
    """What makes one GPU target better than another, the weightiest first."""

    vendor_rank: int
    gpus_served: int
    gpus_with_native_code: int
    toolkit_version: Version
    closest_promised_gpus: list[Version]


@dataclass(frozen=True)
class _Fit:
    """How a GPU target does on each of the machine's GPUs."""

    target: ReleasedTarget
    vendor: GpuVendor
    verdicts: dict[Gpu, Verdict]

    @property
    def served(self) -> list[Gpu]:
        return [gpu for gpu, verdict in self.verdicts.items() if verdict.runs]

    @property
    def merit(self) -> _Merit:
        return _Merit(
            vendor_rank=self.vendor.rank,
            gpus_served=len(self.served),
            gpus_with_native_code=sum(verdict.gpu_code == CodeVerdict.NATIVE for verdict in self.verdicts.values()),
            toolkit_version=numbers(toolkit_version(self.target.toolkit)),
            closest_promised_gpus=[self._closest_promised(gpu) for gpu in self.served],
        )

    def _closest_promised(self, gpu: Gpu) -> Version:
        actual = numbers(gpu.capability or "")
        promised = map(numbers, self.target.supports.gpus)
        return max((each for each in promised if each <= actual), default=())


def choose(manifest: Manifest, machine: Machine, has_library: Callable[[str], bool], *, require_gpu: bool) -> Choice:
    gpus = machine.gpus or ()
    candidates = _for_platform(manifest, machine)
    usable, refusals = _sift(candidates, machine, has_library)
    serving, gpu_refusals = _try_on_gpus(usable, gpus)
    refusals += gpu_refusals
    here = _describe(machine)

    if serving:
        best = max(serving, key=lambda fit: fit.merit)
        of_other_toolkits = [each for each in refusals if each.target.toolkit != best.target.toolkit]
        return Choice(best.target, f"{here}: {_how(best)}.{_why_not(of_other_toolkits)}")

    remedy = _remedy(refusals, gpus)
    for_cpu = [target for target in usable if vendor_of(target.toolkit) is None]
    if require_gpu or not for_cpu:
        wanted = "GPU build" if require_gpu else "build"
        message = f"{here}: {manifest.name} {manifest.version} has no {wanted} for this machine."
        raise InstallError(message + _why_not(refusals), remedy)

    reason = f"{here}: the CPU build."
    if gpus or any(vendor_of(target.toolkit) for target in candidates):
        reason += f"{_why_not(refusals)} {remedy}"
    return Choice(for_cpu[0], reason, fell_back=bool(gpus))


def _for_platform(manifest: Manifest, machine: Machine) -> list[ReleasedTarget]:
    known = [target for target in manifest.targets if is_known_toolkit(target.toolkit)]
    candidates = [target for target in known if target.os == machine.os and target.arch == machine.arch]
    if candidates:
        return candidates
    platforms = dict.fromkeys(f"{target.os} on {target.arch}" for target in known)
    offered = ", ".join(platforms) or "newer installers"
    message = f"{manifest.name} {manifest.version} has no build for {machine.os} on {machine.arch}."
    raise InstallError(message, f"It has builds for {offered}.")


def _sift(
    targets: Sequence[ReleasedTarget], machine: Machine, has_library: Callable[[str], bool]
) -> tuple[list[ReleasedTarget], list[_Refusal]]:
    """The targets that would start on the machine, and why the others would not."""
    usable = []
    refusals = []
    for target in targets:
        if verdict := _why_no_start(target, machine, has_library):
            refusals.append(_Refusal(target, verdict))
        else:
            usable.append(target)
    return usable, refusals


def _why_no_start(target: ReleasedTarget, machine: Machine, has_library: Callable[[str], bool]) -> Verdict | None:
    if mismatch := system_mismatch(target, machine):
        return Verdict(CodeVerdict.FAILS, reason=mismatch, remedy="Use a newer system.")
    lacking = ", ".join(name for name in target.machine_libraries if not has_library(name))
    if lacking:
        remedy = f"Install {lacking} where the loader finds it."
        return Verdict(CodeVerdict.FAILS, reason=f"needs {lacking} on the machine", remedy=remedy)
    return None


def _try_on_gpus(targets: Sequence[ReleasedTarget], gpus: Sequence[Gpu]) -> tuple[list[_Fit], list[_Refusal]]:
    """The GPU targets that serve at least one of the GPUs, and why the others do not serve the first."""
    serving = []
    refusals = []
    for target in targets:
        vendor = vendor_of(target.toolkit)
        if vendor is None or not gpus:
            continue
        fit = _Fit(target, vendor, {gpu: vendor.judge(target, target.gpu_code, gpu) for gpu in gpus})
        if fit.served:
            serving.append(fit)
        else:
            refusals.append(_Refusal(target, fit.verdicts[gpus[0]]))
    return serving, refusals


def _remedy(refusals: Sequence[_Refusal], gpus: Sequence[Gpu]) -> str:
    for _, verdict in refusals:
        if verdict.remedy and not verdict.lacks_code:
            return verdict.remedy
    if gpus:
        return "Ask its publisher for a build for this GPU."
    return "If there is a GPU, install its driver."


def _describe(machine: Machine) -> str:
    if not machine.gpus:
        return "No GPU"
    names = " and ".join(dict.fromkeys(map(_name, machine.gpus)))
    if machine.driver:
        return f"{names}, driver {machine.driver}"
    return names


def _name(gpu: Gpu) -> str:
    return gpu.name or f"GPU {gpu.capability}"


def _how(fit: _Fit) -> str:
    text = fit.target.toolkit
    if any(verdict.needs_jit for verdict in fit.verdicts.values()):
        text += ", PTX that the driver compiles at the first start"
    elif fit.target.supports.gpus:
        text += ", native code"
    if unserved := [_name(gpu) for gpu in fit.verdicts if gpu not in fit.served]:
        text += f", but not for {' and '.join(unserved)}"
    return text


def _why_not(refusals: Sequence[_Refusal]) -> str:
    """One sentence for each toolkit. Of targets that are split by GPU, those for other GPUs say the least."""
    reasons: dict[str, str] = {}
    for target, verdict in refusals:
        if verdict.lacks_code:
            reasons.setdefault(target.toolkit, verdict.headline)
        else:
            reasons[target.toolkit] = verdict.reason
    return "".join(f" {toolkit} {reason}." for toolkit, reason in reasons.items())
