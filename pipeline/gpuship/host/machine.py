"""What machine this is."""

import csv
import re
import shutil
import subprocess
import sys
import tempfile

from gpuship.compat.names import capability
from gpuship.errors import InputError
from gpuship.host.native import native
from gpuship.records.machine import Gpu, Machine, Vendor

_ARCH_ALIASES = {"amd64": "x86_64", "arm64": "aarch64"}
# Drivers before 510 do not know compute_cap.
_GPU_QUERIES = ("name,driver_version,compute_cap", "name,driver_version")


def host_os() -> str:
    return native.OS_NAME


def host_arch() -> str:
    name = native.arch_name().lower()
    return _ARCH_ALIASES.get(name, name)


def this_machine() -> Machine:
    gpus, _ = nvidia_gpus()
    if not gpus:
        gpus = tuple(Gpu(Vendor.VULKAN, name) for name in native.vulkan_gpu_names(has_library))
    return Machine(host_os(), host_arch(), gpus, glibc=glibc(), cpu=cpu_level(), label="this machine")


def nvidia_gpus() -> tuple[tuple[Gpu, ...], str | None]:
    """NVIDIA's GPUs in bus order, and their driver."""
    program = next(filter(None, map(shutil.which, native.NVIDIA_SMI_PATHS)), None)
    if program is None:
        return (), None
    for fields in _GPU_QUERIES:
        output = _output_of([program, f"--query-gpu={fields}", "--format=csv,noheader"], timeout=60) or ""
        rows = [row for row in csv.reader(output.splitlines(), skipinitialspace=True) if _is_gpu_row(row)]
        if rows:
            return tuple(Gpu(Vendor.NVIDIA, row[0], _capability(row), row[1]) for row in rows), rows[0][1]
    return (), None


def cpu_level() -> str:
    if host_arch() == "x86_64":
        return native.x86_level()
    return "armv8-a"


def glibc() -> str | None:
    return native.glibc()


def has_library(name: str) -> bool:
    """Whether the loader finds it. A process of its own asks, so that this one loads nothing."""
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1], winmode=0)"
    return _output_of([sys.executable, "-I", "-c", code, name], timeout=120) is not None


def _output_of(command: list[str], timeout: float) -> str | None:
    """None where the program fails or hangs."""
    with tempfile.TemporaryFile() as output:
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=timeout, check=True)
        except subprocess.SubprocessError:
            return None
        output.seek(0)
        return output.read().decode(errors="replace")


def _is_gpu_row(row: list[str]) -> bool:
    return len(row) >= 2 and re.fullmatch(r"\d+(\.\d+)+", row[1]) is not None


def _capability(row: list[str]) -> str | None:
    try:
        return capability(row[2] if row[2:] and row[2][:1].isdigit() else row[0])
    except InputError:
        return None
