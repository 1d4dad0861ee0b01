"""Hands out pinned tools from the user's cache, fetching each on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuship.errors import ToolchainError
from gpuship.host.files import cache_home, fresh_folder, locked
from gpuship.host.machine import host_arch, host_os
from gpuship.records import codec
from gpuship.toolchains.catalog import CONDA_PLATFORMS
from gpuship.toolchains.lock import Lock, Pin


@dataclass(frozen=True)
class Prefix:
    """An installed set of packages. `request` is its entry in the lock."""

    path: Path
    request: str
    pins: tuple[Pin, ...]

    @property
    def bin_folders(self) -> list[Path]:
        if self.request.startswith("win-"):
            return [self.path, self.path / "Library" / "bin", self.path / "Scripts", self.path / "bin"]
        return [self.path / "bin"]

    def version(self, package: str) -> str:
        return next(pin.version for pin in self.pins if pin.name == package)


class Toolbox:
    def __init__(self, lock: Lock, *, system: bool = False) -> None:
        self.lock = lock
        self.system = system

    def conda(self, specs: Sequence[str], platform: str | None = None) -> Prefix:
        """Installs conda-forge packages, for this machine unless `platform` names another."""
        platform = platform or host_platform()
        request, pins = self.solve(specs, platform)

        def install(folder: Path) -> None:
            from gpuship.toolchains import conda

            conda.install(pins, platform, folder, " ".join(specs[:2]))

        return Prefix(made_once(codec.digest([platform, pins]), install), request, pins)

    def solve(self, specs: Sequence[str], platform: str) -> tuple[str, tuple[Pin, ...]]:
        self._refuse_if_system(" ".join(specs))
        request = f"{platform}: {', '.join(specs)}"

        def resolve() -> tuple[Pin, ...]:
            from gpuship.toolchains import conda

            return conda.solve(specs, platform)

        return request, self.lock.pins(request, resolve)

    def package(self, name: str, version: str, platform: str) -> Prefix:
        """Unpacks a wheel, or a source package, from the Python package index."""
        request = f"{platform}: {name}=={version}"

        def resolve() -> tuple[Pin, ...]:
            from gpuship.toolchains import pypi

            return pypi.resolve(name, version, platform)

        def install(folder: Path) -> None:
            from gpuship.archives.unpack import unpack
            from gpuship.toolchains import pypi

            unpack(pypi.fetch(pins[0]), folder)

        pins = self.lock.pins(request, resolve)
        return Prefix(made_once(pins[0].sha256, install), request, pins)

    def _refuse_if_system(self, what: str) -> None:
        if self.system:
            raise ToolchainError(
                f"This needs {what} from conda-forge, and `toolchains: system` fetches nothing.",
                "Put it on PATH, or remove that line from the config.",
            )


def made_once(digest: str, make: Callable[[Path], None]) -> Path:
    """A folder in the user's cache. It is filled where it stays, since conda packages embed their location."""
    folder = cache_home() / "toolchains" / digest[:12]
    finished = folder.with_suffix(".done")
    if not (finished.exists() and folder.is_dir()):
        with locked(folder.with_suffix(".lock")):
            if not (finished.exists() and folder.is_dir()):
                finished.unlink(missing_ok=True)
                make(fresh_folder(folder))
                finished.touch()
    return folder


def host_platform() -> str:
    if (host_os(), host_arch()) not in CONDA_PLATFORMS:
        raise ToolchainError(f"There are no toolchains for {host_os()} on {host_arch()}.", "Use Linux or Windows.")
    return CONDA_PLATFORMS[host_os(), host_arch()]
