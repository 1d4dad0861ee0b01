"""Runs Linux programs natively, in a bare room."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import Popen
from typing import IO

from gpuship.host import environment
from gpuship.records.target import Target
from gpuship.smoke.gpus.base import ADAPTER, Device
from gpuship.smoke.results import FailedError
from gpuship.smoke.room import borrowing, driver, layout
from gpuship.smoke.room.furnishing import Furnished, Needs, furnish
from gpuship.smoke.room.layout import HOME, NoRoomError, in_room
from gpuship.smoke.runners.base import Launch, Retry, Runner
from gpuship.smoke.tools import Tools


@dataclass(kw_only=True)
class BareRoom(Runner):
    furnished: Furnished
    runs_folder: Path  # on the host; each run has a folder of its own in it
    host: Runner
    loses_driver: Callable[[], bool]

    def path(self, path: Path) -> str:
        return layout.at_home(path, self.runs_folder)

    def python(self) -> str:
        return borrowing.PYTHON

    def lacks(self, library: str) -> bool:
        return not self.furnished.has_library(library)

    @contextmanager
    def started(self, launch: Launch, output: IO[bytes]) -> Iterator[Popen[bytes]]:
        room = self.furnished.layout.copy()
        room.mount(HOME)
        if launch.folder:
            room.share(launch.folder, self.path(launch.folder))
            room.share(launch.folder / "tmp", "/tmp")  # so that a server and its client have the same one
        if launch.wants_gpu:
            driver.add_devices(room)
        env = environment.for_tests() | dict(self.env) | dict(launch.env)
        with layout.started(room, launch.command, self.path(launch.cwd), env, output) as running:
            yield running

    def rule_out_own_fault(self, failure: FailedError, retry: Retry) -> None:
        if self.loses_driver():
            raise NoRoomError("this machine's GPU driver does not work in a bare room")

    def on_host(self) -> Runner:
        return self.host

    def room_has(self, path: Path) -> bool:
        inside = re.sub("^/bin/", "/usr/bin/", in_room(path))
        return path.is_relative_to(self.runs_folder) or self.furnished.layout.covers(Path(inside))


def bare_room(target: Target, needs: Needs, tools: Tools, runs_folder: Path, host: Runner) -> BareRoom:
    def loses_driver() -> bool:
        if needs.driver is None or not needs.driver.works:
            return False
        with_python = bare_room(target, replace(needs, python=True), tools, runs_folder, host)
        return not _finds_gpu(with_python, needs.driver.device)

    furnished = furnish(target, needs, tools)
    return BareRoom(
        setting=replace(host.setting, bare=True, glibc=furnished.glibc.version, notes=furnished.notes),
        env={"LANG": furnished.glibc.language},
        furnished=furnished,
        runs_folder=runs_folder,
        host=host,
        loses_driver=loses_driver,
    )


def _finds_gpu(room: BareRoom, device: Device) -> bool:
    command = [room.python(), "-c", device.driver.script.read_text()]
    return ADAPTER in room.run(Launch(command, Path("/"), device.env, 120, wants_gpu=True)).output
