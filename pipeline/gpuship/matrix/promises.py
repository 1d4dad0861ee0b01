"""Gives each cell of the matrix its promise and its GPU code, and refuses a promise that cannot be kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpuship.compat import cuda, machines, promise
from gpuship.compat.names import sm
from gpuship.compat.tables import nearest, numbers, table
from gpuship.compat.toolkits import family, toolkit_version
from gpuship.compat.vendors import vendor_of
from gpuship.matrix.cells import Cell
from gpuship.matrix.config import Loaded
from gpuship.matrix.schema import CudaPromise
from gpuship.records.audit import GpuCode
from gpuship.records.machine import Machine
from gpuship.records.target import Supports, Target
from gpuship.toolchains import catalog

DEFAULT_GLIBC = "2.28"


@dataclass(frozen=True)
class Promised:
    cell: Cell
    target: Target
    sass: tuple[str, ...] = ()
    ptx: str | None = None
    whole: "Promised | None" = None  # what this was split from

    @property
    def code(self) -> GpuCode:
        version = toolkit_version(self.cell.toolkit)
        return promise.planned_code(version, self.sass, self.ptx) if self.sass else GpuCode()


def check_promised_toolkits(loaded: Loaded, cells: Sequence[Cell]) -> None:
    used = dict.fromkeys(cell.toolkit for cell in cells if toolkit_version(cell.toolkit))
    for toolkit in loaded.config.supports.toolkits:
        if toolkit not in used:
            raise loaded.error(("supports", toolkit), "The matrix has no such toolkit.", nearest(toolkit, used))


def promised_for(loaded: Loaded, cell: Cell) -> Promised:
    config = loaded.config
    glibc = config.supports.glibc if cell.os == "linux" else None
    if cell.os == "linux" and config.toolchains != "system":
        glibc = glibc or DEFAULT_GLIBC
        with loaded.blaming("supports", "glibc"):
            catalog.sysroot_for(glibc)
    levels = table("machines")["cpus"][cell.arch]
    cpu = next((level for level in config.supports.cpu if level in levels), table("machines")["default_cpu"][cell.arch])
    target = Target(cell.id, *cell, Supports(glibc, cpu, provides=_for_os(config.supports.provides, cell.os)))
    return _with_cuda(loaded, cell, target) if family(cell.toolkit).gpu == "nvidia" else Promised(cell, target)


def split_by_gpu(whole: Promised) -> list[Promised]:
    version, supports = toolkit_version(whole.cell.toolkit), whole.target.supports
    pieces = []
    for arch in whole.sass:
        gpus = tuple(gpu for gpu in supports.gpus if promise.arch_for(version, gpu, jit=supports.jit) == arch)
        target = replace(whole.target, id=f"{whole.target.id}-sm{sm(arch)}", supports=replace(supports, gpus=gpus))
        pieces.append(Promised(whole.cell, target, (arch,), arch if arch == whole.ptx else None, whole))
    return pieces


def assign_machines(loaded: Loaded, targets: list[Promised]) -> list[Promised]:
    """Writes each of the config's machines into the promise of the targets that serve it."""
    for index, spec in enumerate(loaded.config.supports.machines):
        machine = machines.parse_machine(spec)
        reasons = {each.target.id: _why_not(each, machine) for each in targets}
        if all(reasons.values()):
            lines = "".join(f"\n  {target} {reason}" for target, reason in reasons.items())
            raise loaded.error(
                ("supports", "machines", index),
                f"No target serves {machines.describe(machine)}:{lines}",
                "Add its GPU and driver to the promise of a toolkit that can serve them.",
            )
        targets = [each if reasons[each.target.id] else _serving(each, spec) for each in targets]
    return targets


def _with_cuda(loaded: Loaded, cell: Cell, target: Target) -> Promised:
    version = toolkit_version(cell.toolkit)
    given = loaded.config.supports.toolkits.get(cell.toolkit, CudaPromise.model_construct())
    gpus, driver = _from_machines(loaded, version, cell.os)
    gpus, driver = given.gpus or gpus or list(promise.default_gpus(version)), given.driver or driver
    with loaded.blaming("supports", cell.toolkit, "driver"):
        promise.check_driver(version, driver, cell.os)
    archs = set()
    for index, gpu in enumerate(gpus):
        with loaded.blaming("supports", cell.toolkit, "gpus", index):
            archs.add(promise.arch_for(version, gpu, jit=given.jit))
    sass = tuple(sorted(archs, key=numbers))
    provides = target.supports.provides + _for_os(given.provides, cell.os)
    ordered = tuple(sorted(set(gpus), key=numbers))
    supports = replace(target.supports, gpus=ordered, driver=driver, jit=given.jit, provides=provides)
    promised = Promised(cell, replace(target, supports=supports), sass, sass[-1])
    for gpu in gpus:
        verdict = cuda.judge(promised.code, gpu, cuda.driver_for(gpu, driver), cell.os)
        if not verdict.runs:
            message = f"{cell.id} {verdict.reason}."
            raise loaded.error(("supports", cell.toolkit), message, "Promise another driver, or drop that GPU.")
    return promised


def _from_machines(loaded: Loaded, version: str, os: str) -> tuple[list[str], str]:
    """The GPUs of the config's machines that this toolkit can serve, and a driver old enough for them."""
    gpus, drivers = [], [promise.default_driver(version)]
    for machine in map(machines.parse_machine, loaded.config.supports.machines):
        for gpu in (gpu.capability for gpu in machine.gpus or () if gpu.capability):
            too_old = cuda.judge(GpuCode(runtime=version), None, machine.driver, os).gpu_code == "fails"
            if machine.os in (None, os) and promise.native_arch(version, gpu) and not too_old:
                gpus.append(gpu)
                drivers += [machine.driver] if machine.driver else []
    return gpus, min(drivers, key=numbers)


def _why_not(promised: Promised, machine: Machine) -> str | None:
    target = promised.target
    if mismatch := machines.system_mismatch(target, machine):
        return mismatch
    if machine.gpus is not None and bool(machine.gpus) != bool(family(target.toolkit).gpu):
        return "does not use the GPU" if machine.gpus else "is for a GPU"
    vendor = vendor_of(target.toolkit)
    if vendor is None:
        return None
    for gpu in machine.gpus or ():
        verdict = vendor.judge(target, promised.code, gpu)
        if not verdict.runs or (verdict.gpu_code == "jit" and not target.supports.jit):
            return verdict.reason or "has only PTX for that GPU"
    return None


def _serving(promised: Promised, spec: str) -> Promised:
    supports = replace(promised.target.supports, machines=(*promised.target.supports.machines, spec))
    return replace(promised, target=replace(promised.target, supports=supports))


def _for_os(libraries: Sequence[str], os: str) -> tuple[str, ...]:
    other = ".so" if os == "windows" else ".dll"
    return tuple(library for library in libraries if other not in library.lower())
