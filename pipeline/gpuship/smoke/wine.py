"""Runs Windows programs under Wine, in a private prefix."""

import functools
import os
import shutil
import struct
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from gpuship.compat import libraries
from gpuship.errors import GpushipError, SmokeError
from gpuship.host import environment
from gpuship.host.files import cache_home
from gpuship.records import codec
from gpuship.smoke.runner import Launch, NotRunError, Runner
from gpuship.toolchains.toolbox import Toolbox, made_once
from gpuship.work import process

# Wine's own copies of the Visual C++ runtime would hide a missing one.
_NATIVE_ONLY = (
    "vcruntime140,vcruntime140_1,msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,msvcp140_codecvt_ids,"
    "concrt140,vcomp140"
)
_OVERRIDES = f"mscoree,mshtml,winedbg.exe,winemenubuilder.exe,wbemprox=;{_NATIVE_ONLY}=n"
_CRASHES = ("wine: Unhandled", "wine: Call from", "Unhandled exception", "err:module:LdrInit", "err:module:loader_init")


def find_wine() -> str | None:
    return shutil.which("wine") or shutil.which("wine64")


class Wine(Runner):
    kind = "emulated"

    def __init__(self, toolbox: Toolbox, cleanup: ExitStack) -> None:
        self._toolbox, self._cleanup = toolbox, cleanup
        self._wine = find_wine() or "wine"
        self._mutex = threading.Lock()
        self._prefix: Path | None = None

    @property
    def name(self) -> str:
        return "Wine"

    @property
    def system_folder(self) -> Path:
        return self._running_prefix() / "drive_c" / "windows" / "system32"

    def path(self, path: Path) -> str:
        return "Z:" + str(path).replace("/", "\\")

    def python(self) -> str:
        try:
            return str(self._toolbox.conda(["python=3.12"], "win-64").path / "python.exe")
        except GpushipError as error:
            raise NotRunError("no Windows Python could be fetched for Wine") from error

    def has_library(self, name: str) -> bool:
        return libraries.is_driver(name) and (self.system_folder / name.lower()).exists()

    def wrap(self, launch: Launch) -> tuple[list[str], dict[str, str]]:
        # Debian's Wine finds its server through TMPDIR.
        env = {name: value for name, value in launch.env.items() if name not in ("TMPDIR", "HOME")}
        return [self._wine, *launch.command], self._env(self._running_prefix()) | env

    @contextmanager
    def started(self, launch: Launch, output: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
        """Through a pipe, since Wine 8 gives a program a handle to a file that Python takes for invalid."""
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb", buffering=0) as source:
            copier = threading.Thread(target=shutil.copyfileobj, args=(source, output), daemon=True)
            copier.start()
            try:
                with os.fdopen(writing, "wb") as pipe, super().started(launch, pipe) as running:
                    yield running
            finally:
                copier.join(5)

    def crash(self, result: process.Result) -> str | None:
        said = result.status and any(text in result.output for text in _CRASHES)
        return "crashed or did not start" if said else super().crash(result)

    def _env(self, prefix: Path) -> dict[str, str]:
        variables = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all,err+module", "WINEDLLOVERRIDES": _OVERRIDES}
        return environment.for_tests() | variables | {"HOME": str(prefix)}

    @functools.cached_property
    def _server(self) -> str:
        beside = Path(self._wine).resolve().with_name("wineserver")
        return str(beside) if beside.exists() else shutil.which("wineserver") or "wineserver"

    def _running_prefix(self) -> Path:
        """Wine's services take seconds to start, so one set serves the whole run, and ends with it."""
        with self._mutex:
            if self._prefix is None:
                version = process.run([self._wine, "--version"]).output.splitlines()[-1:]
                template = made_once(codec.digest(["wine", version, _OVERRIDES]), self._make_template)
                scratch = tempfile.TemporaryDirectory(dir=cache_home(), prefix="wine-", ignore_cleanup_errors=True)
                prefix = Path(self._cleanup.enter_context(scratch), "prefix")
                shutil.copytree(template, prefix, symlinks=True, copy_function=_link_programs)
                self._start_services(prefix)
                self._prefix = prefix
            return self._prefix

    def _start_services(self, prefix: Path) -> None:
        log, env = self._cleanup.enter_context((prefix / "services.log").open("wb")), self._env(prefix)
        for command in ([self._server, "--persistent"], [self._wine, "cmd", "/c", "exit"]):
            self._cleanup.enter_context(process.started(command, log, env=env)).wait(300)
        self._cleanup.callback(lambda: _end_server(self._server, env))

    def _make_template(self, prefix: Path) -> None:
        env = self._env(prefix)
        with tempfile.TemporaryFile() as log, process.started([self._wine, "wineboot", "--init"], log, env=env) as boot:
            status = boot.wait()
            _end_server(self._server, env)
            log.seek(0)
            if status:
                raise SmokeError(
                    f"Wine did not start: {log.read().decode(errors='replace')}", "Install wine and wine64."
                )
        needed = prefix / "drive_c" / "windows" / "system32" / "bcryptprimitives.dll"
        if not needed.exists():  # Go and Rust need it, and Wine 8 lacks it
            needed.write_bytes(forwarding_dll(needed.name, "ProcessPrng", "advapi32.SystemFunction036"))


def _end_server(server: str, env: dict[str, str]) -> None:
    # Not through `process`, which refuses to start anything after Ctrl-C.
    for flag in ("--kill", "--wait"):
        subprocess.run([server, flag], env=env, capture_output=True, check=False)


def _link_programs(source: str, destination: str) -> None:
    (os.link if source.endswith((".dll", ".exe", ".sys", ".drv", ".nls")) else shutil.copy2)(source, destination)


def forwarding_dll(dll: str, name: str, target: str) -> bytes:
    """A DLL with no code, whose one export is another DLL's."""
    base, strings = 0x1000, f"{dll}\0{name}\0{target}\0".encode()
    dll_at = base + 52
    name_at, target_at = dll_at + len(dll) + 1, dll_at + len(dll) + len(name) + 2
    exports = struct.pack("<12x7I3I", dll_at, 1, 1, 1, base + 40, base + 44, base + 48, target_at, name_at, 0) + strings
    coff = struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, 240, 0x2022)
    optional = struct.pack("<H22xQII8xH6xII4xHH36xI", 0x20B, 0x180000000, base, 0x200, 6, 2 * base, 0x200, 3, 0x160, 16)
    directories = struct.pack("<II120x", base, len(exports))
    section = struct.pack("<8sIIII12xI", b".edata", len(exports), base, 0x200, 0x200, 0x40000040)
    headers = struct.pack("<2s58xI", b"MZ", 64) + coff + optional + directories + section
    return headers.ljust(0x200, b"\0") + exports.ljust(0x200, b"\0")
