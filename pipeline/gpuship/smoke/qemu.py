"""Runs Linux programs under QEMU: for another architecture, or on the oldest promised CPU."""

import functools
import shutil
from pathlib import Path

from gpuship.compat.systems import port_of
from gpuship.errors import GpushipError
from gpuship.host.machine import host_arch
from gpuship.records.target import Target
from gpuship.smoke.runner import Launch, NotRunError, Runner
from gpuship.toolchains import gcc
from gpuship.toolchains.toolbox import Toolbox

# x86-64-v4 cannot be emulated.
CPU_MODELS = {
    "x86-64": "qemu64,-pni,-cx16,-lahf-lm",
    "x86-64-v2": "Nehalem",
    "x86-64-v3": "Haswell-noTSX,-pcid,-x2apic,-tsc-deadline,-invpcid",
    "armv8-a": "cortex-a53",
}


def find_qemu(arch: str) -> str | None:
    return shutil.which(f"qemu-{arch}") or shutil.which(f"qemu-{arch}-static")


class Qemu(Runner):
    kind = "emulated"

    def __init__(self, target: Target, toolbox: Toolbox, room: str = "") -> None:
        self._target, self._toolbox, self.room = target, toolbox, room
        self._is_foreign = target.arch != host_arch()

    @property
    def name(self) -> str:
        return "QEMU"

    def python(self) -> str:
        if not self._is_foreign:
            return super().python()
        try:
            prefix = self._toolbox.conda(["python=3.12"], port_of("linux", self._target.arch).conda_platform)
        except GpushipError as error:
            raise NotRunError(f"no Python for {self._target.arch} could be fetched") from error
        return str(prefix.path / "bin" / "python3")

    def has_library(self, name: str) -> bool:
        return not self._is_foreign and super().has_library(name)

    def wrap(self, launch: Launch) -> tuple[list[str], dict[str, str]]:
        command, env = super().wrap(launch)
        with Path(command[0]).open("rb") as program:
            if program.read(4) != b"\x7fELF":
                raise NotRunError("QEMU cannot run a script")
        return [*self._emulator, *command], env

    @functools.cached_property
    def _emulator(self) -> list[str]:
        arch, cpu = self._target.arch, self._target.supports.cpu or ""
        if cpu not in CPU_MODELS:
            raise NotRunError(f"this CPU is older than {cpu}, which QEMU cannot emulate")
        try:
            program = find_qemu(arch) or str(self._toolbox.conda([f"qemu-execve-{arch}"]).path / "bin" / f"qemu-{arch}")
            return [program, "-cpu", CPU_MODELS[cpu], *(["-L", str(self._sysroot())] if self._is_foreign else [])]
        except GpushipError as error:
            raise NotRunError(f"QEMU for {arch} and its sysroot are not here; install qemu-user") from error

    def _sysroot(self) -> Path:
        debian = Path(f"/usr/{self._target.arch}-linux-gnu")
        if self._toolbox.system and debian.is_dir():
            return debian
        return gcc.sysroot(self._toolbox, self._target.arch, self._target.supports.glibc)
