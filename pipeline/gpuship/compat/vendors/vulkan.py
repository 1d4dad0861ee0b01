"""Vulkan: any maker's GPU, whose driver compiles the shaders. The variables are those of the Vulkan loader."""

from gpuship.compat.vendors.base import GpuVendor
from gpuship.compat.verdict import CodeVerdict, Verdict
from gpuship.records.audit import GpuCode
from gpuship.records.machine import Gpu, Vendor
from gpuship.records.target import Supports, Target

_SOFTWARE_DRIVERS = "*lvp*,*swiftshader*"


class Vulkan(GpuVendor):
    name = Vendor.VULKAN
    toolkit = "vulkan"
    rank = 1
    passed_on = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES")

    def judge(self, target: Target, code: GpuCode, gpu: Gpu) -> Verdict:
        return Verdict(CodeVerdict.NATIVE)

    def is_promised(self, gpu: Gpu, promise: Supports) -> bool:
        return True

    def hiding_env(self, os: str) -> dict[str, str]:
        return {
            "VK_DRIVER_FILES": "no-driver.json",
            "VK_ICD_FILENAMES": "no-driver.json",
            "VK_LOADER_DRIVERS_DISABLE": "*",
        }

    def hardware_env(self, promise: Supports) -> dict[str, str]:
        return {"VK_LOADER_DRIVERS_DISABLE": _SOFTWARE_DRIVERS}

    def image_env(self, target: Target) -> dict[str, str]:
        """The NVIDIA Container Toolkit mounts its Vulkan driver only for `graphics`."""
        return {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility,graphics"}

    def gpus_in_brief(self, promise: Supports) -> str:
        return "any"

    def gpu_for_users(self, promise: Supports) -> str:
        return "any GPU with Vulkan"

    def gpu_for_tests(self, promise: Supports) -> str:
        return "a GPU that has vulkan"
