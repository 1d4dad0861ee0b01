"""The glibc of a room, with the few other libraries that every Linux machine has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpuship.binaries.read import read_binary
from gpuship.compat.systems import port_of
from gpuship.compat.tables import numbers, table
from gpuship.host import machine
from gpuship.records.machine import Os
from gpuship.smoke.results import NotRunError
from gpuship.smoke.room import libraries
from gpuship.smoke.tools import Tools
from gpuship.toolchains import catalog

# glibc opens these itself: to look up names, and to end a thread.
_OPENED_BY_GLIBC = ("libnss_files.so.2", "libnss_dns.so.2", "libgcc_s.so.1")
_EVERYWHERE = ("libstdc++.so.6", "libatomic.so.1", "libz.so.1", "libexpat.so.1")
LIBRARY_NAMES = frozenset([*table("libraries")["glibc"], *_OPENED_BY_GLIBC, *_EVERYWHERE])
_PACKAGES = ("libgcc", "libstdcxx", "libzlib", "libexpat")
_PROGRAMS = ("getconf", "getent", "iconv", "ldd", "locale")


@dataclass(frozen=True)
class Glibc:
    version: str
    root: Path  # of the system that it belongs to
    libraries: Mapping[str, Path]
    is_fetched: bool = False

    @property
    def folder(self) -> Path:
        return self.libraries["libc.so.6"].parent

    @property
    def programs(self) -> list[Path]:
        return [self.root / "usr/bin" / name for name in _PROGRAMS]

    @property
    def locale(self) -> Path:
        return self.root / "usr/lib/locale/C.utf8"

    @property
    def language(self) -> str:
        """Before 2.35 this locale is a file, which the oldest systems lack."""
        has_utf8 = numbers(self.version) >= (2, 35) or self.locale.exists()
        return "C.UTF-8" if has_utf8 else "C"

    @property
    def converters(self) -> Path:
        """iconv's modules."""
        if self.is_fetched:
            return self.root / "usr/lib64/gconv"
        return self.folder / "gconv"


def fetchable_version(least: str) -> str | None:
    """The oldest one that a machine with at least this glibc can have."""
    return next((version for version in catalog.SYSROOTS if numbers(version) >= numbers(least)), None)


def fetched(tools: Tools, arch: str, version: str) -> Glibc:
    platform = port_of(Os.LINUX, arch).conda_platform
    prefix = tools.conda(f"glibc {version} for {arch}", [f"sysroot_{platform}={version}", *_PACKAGES], platform)
    root = prefix / f"{arch}-conda-linux-gnu" / "sysroot"
    return Glibc(version, root, _in_folder(prefix / "lib") | _in_folder(root / "lib64"), is_fetched=True)


def installed(arch: str) -> Glibc:
    """This machine's own, or for another architecture that of its cross compiler."""
    if arch == machine.host_arch():
        found = libraries.find(LIBRARY_NAMES)
        root = Path("/")
    else:
        root = Path(f"/usr/{arch}-linux-gnu")
        found = _in_folder(root / "lib")
    if "libc.so.6" not in found:
        raise NotRunError(f"this machine has no glibc for {arch}")
    return Glibc(_version_of(found["libc.so.6"], arch), root, found)


def _in_folder(folder: Path) -> dict[str, Path]:
    return {name: folder / name for name in LIBRARY_NAMES if (folder / name).exists()}


def _version_of(libc: Path, arch: str) -> str:
    if arch == machine.host_arch():
        return str(machine.glibc())
    binary = read_binary(libc)
    defined = re.findall(r"GLIBC_(2\.\d+)", " ".join(binary.versions if binary else ()))
    return str(max(defined, key=numbers))
