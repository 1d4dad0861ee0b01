"""The shared libraries of this machine."""

import functools
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from gpuship.binaries.read import read_binary
from gpuship.compat import libraries
from gpuship.compat.tables import numbers
from gpuship.host import environment
from gpuship.host.machine import host_arch
from gpuship.smoke.room.layout import NoRoomError
from gpuship.work import process

ELF_MAGIC = b"\x7fELF\x02"  # and 64 bits
ELF_MACHINES = {"x86_64": b"\x3e\0", "aarch64": b"\xb7\0"}  # bytes 18 and 19 of the header


def is_elf(file: Path, arch: str) -> bool:
    try:
        with file.open("rb") as opened:
            header = opened.read(20)
    except OSError:
        return False
    return header.startswith(ELF_MAGIC) and header[18:] == ELF_MACHINES[arch]


@functools.cache
def _candidates() -> list[Path]:
    """In the loader's order. Some machines reach their driver only through the library path."""
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    on_path = [file for folder in folders for file in sorted(Path(folder).absolute().glob("*.so*"))]
    ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")
    if ldconfig is None:
        raise NoRoomError("this machine has no ldconfig to list its libraries")
    listing = process.run([ldconfig, "-p"]).output
    cached = [line.partition(" => ")[2] for line in listing.splitlines() if " => " in line and "hwcap" not in line]
    return [*on_path, *map(Path, cached)]


def names() -> set[str]:
    return {file.name for file in _candidates()}


def find(wanted: Iterable[str]) -> dict[str, Path]:
    """Those of the named libraries that this machine has."""
    wanted = set(wanted)
    found: dict[str, Path] = {}
    for file in _candidates():
        if file.name in wanted and file.name not in found and is_elf(file, host_arch()):
            found[file.name] = file
    return found


def needed_by(files: Iterable[Path]) -> dict[str, Path]:
    """All that the loader brings in for these files, glibc and the loader itself too."""
    paths = list(files)
    if not paths:
        return {}
    env = environment.for_tests() | environment.inherited(["LD_LIBRARY_PATH"])
    listing = process.run(["ldd", *paths], env=env).output
    found = re.findall(r"(?m)^\t(?:\S+ => )?(/.*) \(0x[0-9a-f]+\)$", listing)
    return {Path(path).name: Path(path) for path in found}


def with_needs(files: dict[str, Path]) -> dict[str, Path]:
    """These libraries and theirs, less glibc, which a room has of its own."""
    everything = needed_by(files.values()) | files
    return {name: file for name, file in everything.items() if not libraries.is_glibc(name)}


@functools.cache
def least_glibc(file: Path) -> tuple[int, ...]:
    binary = read_binary(file)
    versions = [version for _, version in binary.version_needs] if binary else []
    needs = [libraries.glibc_for(version) for version in versions if version.startswith("GLIBC_")]
    return max((numbers(each) for each in needs if each), default=())
