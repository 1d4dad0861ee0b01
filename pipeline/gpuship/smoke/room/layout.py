"""What a room holds, and how a command is started in it."""

import functools
import marshal
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from subprocess import Popen
from typing import IO

from gpuship.smoke.results import NotRunError
from gpuship.work import process, process_tree
from gpuship.work.lifetime import temporary_folder

HOME = "/home/tester"  # where a run's own folder is, so that no path of the checkout exists in the room
LIBRARIES = "/usr/lib64"
_READY = "ready"
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_STREAMS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


class NoRoomError(NotRunError):
    """No room can be made here, for the reason given."""


class Step(Enum):
    """How `enter.py` puts a thing into the room."""

    SHOW = "show"
    SHARE = "share"
    MOUNT = "mount"
    LINK = "link"
    WRITE = "write"


@dataclass(frozen=True)
class Emulator:
    """Every program of the room whose ELF header matches is run by `program`, on the model `cpu`."""

    header: bytes
    mask: bytes
    program: str
    cpu: str


@dataclass
class Layout:
    """By path in the room: the step that puts a thing there, and that thing's source."""

    entries: dict[str, tuple[Step, str]] = field(default_factory=dict)
    emulator: Emulator | None = None

    def copy(self) -> "Layout":
        return replace(self, entries=dict(self.entries))

    def show(self, source: Path | str, path: Path | str | None = None) -> None:
        """Read-only, by default at its own path, and only if the host has it."""
        if Path(source).exists():
            self.entries[str(path or source)] = Step.SHOW, os.path.realpath(source)

    def share(self, source: Path | str, path: Path | str | None = None) -> None:
        if Path(source).exists():
            self.entries[str(path or source)] = Step.SHARE, os.path.realpath(source)

    def mount(self, path: Path | str, file_system: str = "tmpfs") -> None:
        self.entries[str(path)] = Step.MOUNT, file_system

    def link(self, path: str, target: str) -> None:
        self.entries[path] = Step.LINK, target

    def write(self, path: str, text: str) -> None:
        self.entries[path] = Step.WRITE, text

    def covers(self, path: Path) -> bool:
        """Whether a path of the host is, or lies in, something that the room has at that same path."""
        shown = {name for name, (kind, _) in self.entries.items() if kind in (Step.SHOW, Step.SHARE)}
        return str(path) in self.entries or any(str(parent) in shown for parent in path.parents)


def in_room(path: Path | str) -> str:
    """The name under which a layout has a path of the host, since the folders of libraries are links to one."""
    return re.sub(r"^(/usr)?/lib(64)?(/\w+-linux-gnu)?(?=/)", LIBRARIES, str(path))


def at_home(path: Path, runs_folder: Path) -> str:
    """Where a room has a path of the host."""
    if path.is_relative_to(runs_folder):
        return str(HOME / path.relative_to(runs_folder))
    return str(path)


def kernel_files() -> Layout:
    """What every room starts with."""
    layout = Layout()
    layout.share("/proc")  # a container that masks some of its own refuses a new one
    layout.show("/sys")
    for name in _DEVICES:
        layout.share(f"/dev/{name}")
    for name, number in _STREAMS.items():
        layout.link(f"/dev/{name}", f"/proc/self/fd{number}")
    layout.mount("/dev/pts", "devpts")
    layout.link("/dev/ptmx", "pts/ptmx")
    for folder in ("/dev/shm", "/tmp", "/var/tmp", "/run"):
        layout.mount(folder)
    return layout


@functools.cache
def why_no_room() -> str | None:
    if sys.platform != "linux":
        return "only Linux can make a bare room"
    return _why_not(kernel_files())


@functools.cache
def can_emulate_children() -> bool:
    """Linux gives a user namespace its own binfmt_misc from 6.7 on."""
    matches_nothing = Emulator(b"gpuship", b"\xff" * 7, "/none", "none")
    return _why_not(replace(kernel_files(), emulator=matches_nothing)) is None


@contextmanager
def started(
    room: "Layout | Popen[bytes]", command: Sequence[str], cwd: str, env: Mapping[str, str], output: IO[bytes]
) -> Iterator[Popen[bytes]]:
    """Runs a command in a new room of this layout, or in one that `held_open` gave."""
    request = {"command": list(command), "cwd": cwd, "env": dict(env), "stays": False}
    with _entered(room, request, output) as running:
        yield running


@contextmanager
def held_open(layout: Layout, output: IO[bytes]) -> Iterator[Popen[bytes]]:
    with _entered(layout, {"command": [], "stays": True}, output) as holder:
        yield holder


def _why_not(layout: Layout) -> str | None:
    try:
        process.finish(lambda output: started(layout, [], "/", {}, output), 60)
    except NoRoomError as reason:
        return str(reason)
    return None


@contextmanager
def _entered(room: "Layout | Popen[bytes]", request: dict[str, object], output: IO[bytes]) -> Iterator[Popen[bytes]]:
    request = request | _described(room) | {"kept_variables": [process_tree.MARK_VARIABLE]}
    with temporary_folder() as folder:
        file = folder / "request"
        file.write_bytes(marshal.dumps(request))  # which, unlike JSON, takes no import to read
        utf8 = ["-X", f"utf8={sys.flags.utf8_mode}"]  # so that it encodes paths as this process does
        command = [sys.executable, "-I", "-S", *utf8, str(Path(__file__).with_name("enter.py")), str(file)]
        with process.started(command, output) as running:
            _await_ready(running, file.with_suffix(".state"))
            yield running


def _described(room: "Layout | Popen[bytes]") -> dict[str, object]:
    if not isinstance(room, Layout):
        return {"join": room.pid}
    # In this order, a folder comes before what is put inside it.
    steps = [[kind.value, path, source] for path, (kind, source) in sorted(room.entries.items())]
    rule = None
    if emulator := room.emulator:
        rule = ["/.emulator", _escaped(emulator.header), _escaped(emulator.mask), emulator.program, emulator.cpu]
    return {"join": None, "steps": steps, "emulator": rule}


def _escaped(data: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in data)


def _await_ready(running: Popen[bytes], state: Path) -> None:
    while True:
        has_ended = running.poll() is not None
        said = state.read_text(errors="replace") if state.exists() else ""
        if said == _READY:
            return
        if has_ended:
            process.stop_if_interrupted()
            raise NoRoomError(f"this machine refuses to make a bare room ({said or f'status {running.returncode}'})")
        time.sleep(0.002)
