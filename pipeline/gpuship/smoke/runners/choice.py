"""Chooses how this machine runs a target's programs, and makes that runner."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from enum import Enum

from gpuship.compat import machines
from gpuship.host import machine
from gpuship.records.machine import Machine, Os
from gpuship.records.plan import Plan
from gpuship.records.smoke import EvidenceKind
from gpuship.records.target import Target
from gpuship.smoke.contents import runs_folder
from gpuship.smoke.gpus import Device
from gpuship.smoke.results import NotRunError
from gpuship.smoke.room.driver import HostDriver
from gpuship.smoke.room.furnishing import Needs
from gpuship.smoke.room.layout import NoRoomError, why_no_room
from gpuship.smoke.runners import qemu, wine, wine_qemu
from gpuship.smoke.runners.bare import bare_room
from gpuship.smoke.runners.base import Runner, Setting, this_host
from gpuship.smoke.runners.wine_install import find_wine, installed_wine
from gpuship.smoke.tools import Tools, how_to_install


class Mode(Enum):
    NATIVE = "natively"
    WINE = "under Wine"
    QEMU = "under QEMU"
    OLDER_CPU = "under QEMU, once it has passed natively"
    WINE_ON_OLDER_CPU = "under Wine and QEMU, once it has passed under Wine"

    @property
    def kind(self) -> EvidenceKind:
        return EvidenceKind.NATIVE if self is Mode.NATIVE else EvidenceKind.EMULATED


_EMULATED_CPUS = (Mode.QEMU, Mode.OLDER_CPU, Mode.WINE_ON_OLDER_CPU)
_UNDER_WINE = (Mode.WINE, Mode.WINE_ON_OLDER_CPU)
_ON_OLDER_CPU = {Mode.NATIVE: Mode.OLDER_CPU, Mode.WINE: Mode.WINE_ON_OLDER_CPU}


def mode_for(target: Target) -> Mode:
    here = Machine(machine.host_os(), machine.host_arch(), glibc=machine.glibc(), cpu=machine.cpu_level())
    mismatch = machines.system_mismatch(target, here)
    if mismatch is None:
        return Mode.NATIVE
    if here.os == Os.LINUX and target.os == Os.WINDOWS:
        if not machines.system_mismatch(target, replace(here, os=Os.WINDOWS)):
            return Mode.WINE
    elif here.os == target.os == Os.LINUX:
        only_cpu_differs = not machines.system_mismatch(target, replace(here, cpu=None))
        if target.arch != here.arch or only_cpu_differs:
            return Mode.QEMU
    raise NotRunError(f"the target {mismatch}")


def older_cpu_mode(target: Target) -> Mode | None:
    """Where the target runs on this machine's own CPU, and QEMU has a model of the oldest that it promises."""
    if not has_emulators() or target.supports.cpu not in qemu.CPU_MODELS:
        return None
    try:
        return _ON_OLDER_CPU.get(mode_for(target))
    except NotRunError:
        return None


def has_emulators() -> bool:
    return machine.host_os() == Os.LINUX


def runs_in_containers(target: Target) -> bool:
    return target.os == Os.LINUX


class Runners:
    def __init__(self, plan: Plan, cleanup: ExitStack) -> None:
        self.runs_folder = runs_folder(plan.workspace)
        self._tools = Tools(may_fetch=not plan.system)
        self._cleanup = cleanup
        root = plan.workspace.root
        sources = [part.recipe.source.folder for part in plan.parts]
        self._project = [root, *((root / folder).resolve() for folder in sources if folder)]
        self._wine_servers: dict[bool, wine.WineServer | NotRunError] = {}
        self._mutex = threading.Lock()

    def why_no_emulator(self, mode: Mode, arch: str) -> str | None:
        """Without fetching anything."""
        if self._tools.can_use_apt:
            return None
        if mode in _UNDER_WINE and not installed_wine():
            return f"Wine is not installed; {how_to_install('Wine')}"
        if mode in _EMULATED_CPUS and not qemu.installed_qemu(arch) and not qemu.is_on_conda(arch, self._tools):
            return f"QEMU is not installed; {how_to_install('QEMU')}"
        return None

    def in_room(self, target: Target, mode: Mode, needs: Needs, device: Device | None) -> Runner:
        """Raises NoRoomError where there can be none."""
        if reason := why_no_room():
            raise NoRoomError(reason)
        if mode in _UNDER_WINE:
            return _on_its_cpu(self._wine(this_host(), bare=True), target, mode)
        if device:
            needs = replace(needs, driver=HostDriver(device))
        room = bare_room(target, needs, self._tools, self.runs_folder, _host(needs, device, ()))
        if mode in _EMULATED_CPUS:
            return qemu.qemu_in_room(target, self._tools, room, passed_natively=mode is Mode.OLDER_CPU)
        return room

    def on_host(self, target: Target, mode: Mode, needs: Needs, device: Device | None, why: str) -> Runner:
        host = _host(needs, device, [f"on the host as it is, {why}"])
        if mode in _UNDER_WINE:
            return _on_its_cpu(self._wine(host.setting, bare=False), target, mode)
        if mode in _EMULATED_CPUS:
            return qemu.qemu_on_host(target, self._tools, host, passed_natively=mode is Mode.OLDER_CPU)
        return host

    def _wine(self, setting: Setting, *, bare: bool) -> wine.Wine:
        outside = (lambda: self._wine(setting, bare=False)) if bare else None
        server = self._wine_server(bare=bare)
        return wine.Wine(setting=wine.under_wine(setting, bare=bare), server=server, tools=self._tools, outside=outside)

    def _wine_server(self, *, bare: bool) -> wine.WineServer:
        with self._mutex:
            if bare not in self._wine_servers:
                self._wine_servers[bare] = self._start_wine(bare=bare)
            server = self._wine_servers[bare]
        if isinstance(server, NotRunError):
            raise server
        return server

    def _start_wine(self, *, bare: bool) -> wine.WineServer | NotRunError:
        room = wine.WineRoom(self.runs_folder, self._project) if bare else None
        try:
            server = wine.WineServer(find_wine(self._tools), room, self._cleanup)
        except NotRunError as error:
            return error
        try:
            wine.Wine(server=server, tools=self._tools).check()
        except NotRunError as error:
            return NoRoomError(f"in a bare room, {error}") if bare else error
        return server


def _on_its_cpu(runner: wine.Wine, target: Target, mode: Mode) -> Runner:
    if mode is Mode.WINE_ON_OLDER_CPU:
        return wine_qemu.on_oldest_cpu(runner, target)
    return runner


def _host(needs: Needs, device: Device | None, notes: Sequence[str]) -> Runner:
    driver = device.driver.libraries if device else ()
    return Runner(setting=this_host(notes), library_names=[*needs.libraries, *driver])
