"""The GPU driver's share of a room."""

import os
import re
import shutil
import sys
from pathlib import Path

from gpuship.compat.libraries import is_driver
from gpuship.smoke.gpus.base import ADAPTER, Device
from gpuship.smoke.room import libraries
from gpuship.smoke.room.layout import Layout, in_room
from gpuship.work import process

_DEVICE_FILES = ("nvidia*", "dri", "kfd", "dxg", "nvhost*", "nvmap", "nvgpu", "host1x*")
_PROGRAMS = ("nvidia-smi",)
_LATE_LIBRARIES = re.compile(r"lib(nvoptix|cudadebugger)\.so.*")


class HostDriver:
    """What the driver uses is observed, by starting it on the host. That also makes its device files, if need be."""

    def __init__(self, device: Device) -> None:
        self.device = device
        env = {**os.environ, **device.env, "LD_DEBUG": "libs", "VK_LOADER_LAYERS_DISABLE": "~implicit~"}
        said = process.run([sys.executable, "-I", "-S", device.driver.script], env=env, timeout=120).output
        self.works = ADAPTER in said
        after_python = said.partition("starting\n")[2]
        self.libraries = tuple(map(Path, re.findall(r"calling init: (/.+)", after_python)))

    def add_to(self, layout: Layout) -> None:
        for file in (*self.libraries, *self.device.driver.files):
            layout.show(file, in_room(file))
        for file in self._loaded_later():
            layout.show(file, in_room(f"/lib/{file.name}"))
        for name in _PROGRAMS:
            if program := shutil.which(name):
                layout.show(program, f"/usr/bin/{name}")

    def _loaded_later(self) -> list[Path]:
        """Its compilers, for one, which it opens only when there is something to compile."""
        folders = {file.parent for file in self.libraries if is_driver(file.name)}
        beside = [file for folder in sorted(folders) for file in sorted(folder.glob("lib*.so.*"))]
        listed = libraries.find(filter(_is_drivers_own, libraries.names()))
        return [*listed.values(), *(file for file in beside if _is_drivers_own(file.name))]


def add_devices(layout: Layout) -> None:
    for pattern in _DEVICE_FILES:
        for file in Path("/dev").glob(pattern):
            layout.share(file)


def _is_drivers_own(name: str) -> bool:
    return is_driver(name) or _LATE_LIBRARIES.fullmatch(name) is not None
