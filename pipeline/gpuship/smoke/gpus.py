"""Finds the GPU on this machine that a target's GPU tests can use."""

import functools
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpuship.compat import cuda
from gpuship.compat.toolkits import family
from gpuship.host import environment
from gpuship.host.nvidia import nvidia_gpus
from gpuship.records.audit import GpuImage
from gpuship.records.machine import Gpu
from gpuship.records.target import Target
from gpuship.smoke.runner import NotRunError
from gpuship.work import process

DRIVER_LIBRARIES = ("libcuda.so.1", "libvulkan.so.1", "libGLX_nvidia.so.0")
_SOFTWARE = "4"  # VK_PHYSICAL_DEVICE_TYPE_CPU


@dataclass(frozen=True)
class Device:
    name: str
    driver: str | None
    env: Mapping[str, str]
    kind: str = "gpu"  # or "emulated"


def hiding(target: Target) -> dict[str, str]:
    # To Windows an empty variable is no variable.
    return {
        name: value or ("-1" if target.os == "windows" else "") for name, value in family(target.toolkit).hide.items()
    }


def passed_on(target: Target) -> dict[str, str]:
    return environment.inherited(family(target.toolkit).passed_on)


class GpuFinder:
    def device(self, target: Target) -> Device:
        """Goes by the promise and not by the files, so that files which break it fail rather than go untested."""
        finders = {"nvidia": self._nvidia, "any": self._vulkan}
        return finders[str(family(target.toolkit).gpu)](target)

    @functools.cached_property
    def _nvidia_gpus(self) -> tuple[tuple[Gpu, ...], str | None]:
        gpus = nvidia_gpus()
        return gpus, gpus[0].driver if gpus else None

    @functools.cached_property
    def vulkan_adapters(self) -> list[list[str]]:
        result = process.run([sys.executable, "-I", Path(__file__).with_name("vulkan_probe.py")], timeout=60)
        return [line.split("\t")[1:] for line in result.output.splitlines() if line.startswith("adapter\t")]

    def _nvidia(self, target: Target) -> Device:
        allowed, promise, kind = os.environ.get("CUDA_VISIBLE_DEVICES"), target.supports, family(target.toolkit)
        gpus, driver = ((), None) if allowed == "" else self._nvidia_gpus
        by_uuid = allowed is not None and allowed.startswith(("GPU-", "MIG-"))
        visible = {n: gpu for n, gpu in enumerate(gpus) if allowed is None or by_uuid or str(n) in allowed.split(",")}
        if not visible or driver is None:
            raise NotRunError("this machine has no NVIDIA GPU")
        if promise.driver and not cuda.at_least(driver, promise.driver, target.os):
            raise NotRunError(f"this machine's driver {driver} is older than the promised {promise.driver}")
        served = {index: gpu for index, gpu in visible.items() if _is_promised(gpu, target)}
        if not served:
            raise NotRunError(f"this machine's {next(iter(visible.values())).name} is not among the promised GPUs")
        chosen = {"CUDA_VISIBLE_DEVICES": allowed if allowed and by_uuid else ",".join(map(str, served))}
        names = " and ".join(dict.fromkeys(gpu.name for gpu in served.values()))
        return Device(names, driver, {**kind.hardware, **({} if promise.jit else kind.no_jit), **chosen})

    def _vulkan(self, target: Target) -> Device:
        for kind, driver, name in self.vulkan_adapters:
            if kind != _SOFTWARE:
                return Device(name, self._nvidia_gpus[1] or driver, family(target.toolkit).hardware)
        for _, _, name in self.vulkan_adapters:
            return Device(name, None, {}, "emulated")
        raise NotRunError("this machine has no Vulkan driver; Debian's mesa-vulkan-drivers has one in software")


def _is_promised(gpu: Gpu, target: Target) -> bool:
    capability = gpu.capability
    return capability is not None and any(cuda.fits(GpuImage("sass", cc), capability) for cc in target.supports.gpus)
