"""From the GPUs and driver that a release promises, to the GPU code that it must hold."""

from collections.abc import Sequence

from gpuship.compat import cuda
from gpuship.compat.names import gpu_label
from gpuship.compat.tables import numbers, table
from gpuship.errors import InputError
from gpuship.records.audit import GpuCode, GpuImage


def default_gpus(version: str) -> tuple[str, ...]:
    return tuple(gpu for gpu in table("gpus")["common"] if gpu in _archs(version))


def default_driver(version: str) -> str:
    """From 12.8 a project may compress with zstd, so the default promise leaves room for that."""
    floor = cuda.branch((cuda.runtime_floor(version) or {})["linux"])
    return max(floor, table("cuda")["zstd_driver"], key=int) if numbers(version) >= (12, 8) else floor


def check_driver(version: str, driver: str, os: str) -> None:
    verdict = cuda.judge(GpuCode(runtime=version), None, driver, os)
    if verdict.gpu_code == "fails":
        floor = (cuda.runtime_floor(version) or {})[os]
        older = [v for v in table("cuda")["toolkits"] if cuda.at_least(driver, cuda.runtime_floor(v) or "", os)]
        instead = f", or serve driver {driver} with cuda-{older[-1]}" if older else ""
        raise InputError(f"CUDA {version} needs driver {floor}, not {driver}.", f"Promise driver {floor}{instead}.")


def native_arch(version: str, gpu: str) -> str | None:
    """The newest architecture of the toolkit whose SASS runs on the GPU."""
    return max((arch for arch in _archs(version) if cuda.fits(GpuImage("sass", arch), gpu)), key=numbers, default=None)


def arch_for(version: str, gpu: str, *, jit: bool) -> str:
    """The architecture to compile for a promised GPU."""
    if arch := native_arch(version, gpu):
        return arch
    newest = _archs(version)[-1]
    if jit and numbers(gpu) > numbers(newest):
        return newest
    able = [other for other in table("cuda")["toolkits"] if native_arch(other, gpu)]
    too_new = numbers(gpu) > numbers(newest)
    other = able[0] if too_new else able[-1]
    raise InputError(
        f"CUDA {version} {'does not know' if too_new else 'cannot compile for'} {gpu_label(gpu)}.",
        f"Serve that GPU with cuda-{other.partition('.')[0]}.x, such as cuda-{other}, or take it out of the promise.",
    )


def planned_code(version: str, archs: Sequence[str], ptx: str | None) -> GpuCode:
    images = [GpuImage("sass", arch) for arch in archs]
    if ptx:
        images.append(GpuImage("ptx", ptx, ptx_version=table("cuda")["toolkits"][version]["ptx"]))
    return GpuCode((tuple(images),), version)


def _archs(version: str) -> list[str]:
    archs: list[str] = table("cuda")["toolkits"][version]["archs"].split()
    return archs
