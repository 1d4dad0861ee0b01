"""What machine this is."""

import csv
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from gpuship.compat.names import capability
from gpuship.errors import InputError
from gpuship.host import process
from gpuship.records.machine import Gpu, Machine

_LINUX_LEVELS = {
    "x86-64-v2": {"cx16", "lahf_lm", "popcnt", "sse4_1", "sse4_2", "ssse3"},
    "x86-64-v3": {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}
_WINDOWS_LEVELS = {"x86-64-v2": 38, "x86-64-v3": 40, "x86-64-v4": 41}  # PF_SSE4_2, PF_AVX2, PF_AVX512F
_VULKAN_VENDORS = {"0x1002": "AMD GPU", "0x8086": "Intel GPU", "0x10de": "NVIDIA GPU"}


def host_os() -> str:
    return "windows" if sys.platform == "win32" else sys.platform


def host_arch() -> str:
    name = os.environ.get("PROCESSOR_ARCHITECTURE", "") if sys.platform == "win32" else platform.machine()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name.lower(), name.lower())


def this_machine() -> Machine:
    gpus, driver = nvidia_gpus()
    return Machine(host_os(), host_arch(), gpus or _other_gpus(), driver, glibc(), cpu_level(), "this machine")


def nvidia_gpus() -> tuple[tuple[Gpu, ...], str | None]:
    """NVIDIA's GPUs in bus order, and their driver."""
    program = shutil.which("nvidia-smi") or shutil.which("/usr/lib/wsl/lib/nvidia-smi")
    # Drivers before 510 do not know compute_cap.
    for fields in ("name,driver_version,compute_cap", "name,driver_version") if program else ():
        result = process.run([str(program), f"--query-gpu={fields}", "--format=csv,noheader"], timeout=60)
        rows = [row for row in csv.reader(result.output.splitlines(), skipinitialspace=True) if _is_gpu_row(row)]
        if result.status == 0 and rows:
            return tuple(Gpu(_capability(row), row[0]) for row in rows), rows[0][1]
    return (), None


def cpu_level() -> str:
    if host_arch() != "x86_64":
        return "armv8-a"
    if sys.platform == "win32":
        import ctypes

        present = [bool(ctypes.windll.kernel32.IsProcessorFeaturePresent(n)) for n in _WINDOWS_LEVELS.values()]
        # Windows 10 before 2004 does not report SSE4.2, and every CPU that it supports has it.
        present[0] = True
    else:
        flags = set(Path("/proc/cpuinfo").read_text().split())
        present = [needed <= flags for needed in _LINUX_LEVELS.values()]
    return ["x86-64", *_LINUX_LEVELS][[*present, False].index(False)]


def has_library(name: str) -> bool:
    """Whether the loader finds it. A process of its own asks, so that this one loads nothing."""
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1], winmode=0)"
    return process.run([sys.executable, "-I", "-c", code, name], timeout=120).status == 0


def _is_gpu_row(row: list[str]) -> bool:
    return len(row) >= 2 and re.fullmatch(r"\d+(\.\d+)+", row[1]) is not None


def _capability(row: list[str]) -> str | None:
    try:
        return capability(row[2] if row[2:] and row[2][:1].isdigit() else row[0])
    except InputError:
        return None


def _other_gpus() -> tuple[Gpu, ...]:
    if sys.platform == "win32":
        # A GPU's driver installs the Vulkan loader.
        loader = Path(os.environ["SYSTEMROOT"], "System32", "vulkan-1.dll")
        return (Gpu(None, "a GPU with Vulkan"),) if loader.exists() else ()
    vendors = (path.read_text().strip() for path in sorted(Path("/sys/class/drm").glob("renderD*/device/vendor")))
    gpus = tuple(Gpu(None, _VULKAN_VENDORS[vendor]) for vendor in vendors if vendor in _VULKAN_VENDORS)
    return gpus if gpus and has_library("libvulkan.so.1") else ()


def glibc() -> str | None:
    """Version "0" stands for another C library, such as musl."""
    if sys.platform == "win32":
        return None
    name, version = platform.libc_ver()
    return version if name == "glibc" else "0"
