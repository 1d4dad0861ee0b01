"""Machine specs, and whether a target serves a machine."""

from collections.abc import Callable
from dataclasses import replace

from gpuship.compat import cuda, names
from gpuship.compat.tables import nearest, numbers, table
from gpuship.compat.toolkits import family
from gpuship.errors import InputError
from gpuship.records.audit import GpuCode
from gpuship.records.machine import Gpu, Machine
from gpuship.records.target import Target

_READERS: dict[str, Callable[[str], str]] = {
    "os": names.os_name,
    "arch": names.arch_name,
    "gpu": str,
    "driver": lambda text: names.dotted("driver", text),
    "glibc": lambda text: names.dotted("glibc", text),
    "cpu": names.cpu_name,
}


def parse_machine(spec: str) -> Machine:
    """A preset, or key=value pairs."""
    presets = table("machines")["presets"]
    if (name := spec.strip().lower()) in presets:
        return replace(parse_machine(presets[name]), label=name, preset=True)
    if "=" not in spec:
        raise InputError(
            f"{spec!r} is not a known machine.",
            f"{nearest(spec, ['this', *presets])} Or describe one, like gpu=T4,driver=550.54.15.",
        )
    values: dict[str, str] = {}
    for pair in filter(str.strip, spec.split(",")):
        key, _, value = (word.strip() for word in pair.partition("="))
        key = key.lower()
        if key not in _READERS:
            raise InputError(f"The machine {spec!r} has the unknown key {key!r}.", nearest(key, _READERS))
        if key in values:
            raise InputError(f"The machine {spec!r} gives {key} twice.", "Use one --machine for each machine.")
        values[key] = _READERS[key](value)
    gpus = _gpus(values.pop("gpu", None))
    return Machine(gpus=gpus, label=spec, preset=False, **values)


def _gpus(text: str | None) -> tuple[Gpu, ...] | None:
    if text is None:
        return None
    if text.lower() == "none":
        return ()
    capability = names.capability(text)
    return (Gpu(capability, "" if names.sm(capability) in names.sm(text) else text),)


def describe(machine: Machine) -> str:
    return f"{machine.label} (the oldest setup seen there)" if machine.preset else machine.label


def cpu_covers(have: str, needed: str) -> bool:
    return any(
        have in levels and needed in levels and levels.index(have) >= levels.index(needed)
        for levels in table("machines")["cpus"].values()
    )


def system_mismatch(target: Target, machine: Machine) -> str | None:
    """Why the target cannot even start on the machine, GPU aside."""
    promise = target.supports
    if machine.os not in (None, target.os) or machine.arch not in (None, target.arch):
        return f"is for {target.os} on {target.arch}"
    if promise.glibc and machine.glibc and numbers(machine.glibc) < numbers(promise.glibc):
        return f"needs glibc {promise.glibc}"
    if promise.cpu and machine.cpu and not cpu_covers(machine.cpu, promise.cpu):
        return f"needs an {promise.cpu} CPU"
    return None


def gpu_verdict(target: Target, code: GpuCode, gpu: Gpu, driver: str | None) -> cuda.Verdict:
    """Whether a GPU target runs on one GPU, within its promise."""
    if family(target.toolkit).gpu == "any":
        return cuda.Verdict("native")
    if gpu.capability is None:
        return cuda.Verdict("fails", reason="needs an NVIDIA GPU", remedy="Install NVIDIA's driver if there is one.")
    verdict = cuda.judge(code, gpu.capability, driver, target.os)
    promised = target.supports.driver
    if verdict.code != "gpu-not-covered" and promised and driver and not cuda.at_least(driver, promised, target.os):
        remedy = f"Update the NVIDIA driver to {promised} or newer."
        return cuda.Verdict("fails", 35, "driver-too-old", f"needs driver {promised}", remedy)
    # Kernels that are compiled at run time leave only the promise to go by.
    if verdict.gpu_code == "none":
        covered = gpu.capability in target.supports.gpus
        return cuda.Verdict("native") if covered else cuda.Verdict("fails", reason="does not promise this GPU")
    return verdict
