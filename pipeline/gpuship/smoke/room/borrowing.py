"""Copies of this machine's programs that run in any room, and lend none of their libraries to the test."""

import functools
import shutil
import struct
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

from gpuship.binaries.read import read_binary
from gpuship.compat.libraries import is_glibc
from gpuship.host.files import write_atomically
from gpuship.host.machine import host_arch
from gpuship.smoke.room import libraries
from gpuship.smoke.room.layout import Layout
from gpuship.smoke.tools import prepared_once
from gpuship.toolchains.patchelf import patchelf

# A byte of the ELF header's padding. An emulator's rule asks for zero there, so the room's own programs run natively.
MARK_AT = 15
PYTHON_HOME = "/opt/python"
PYTHON = f"{PYTHON_HOME}/bin/python3"
_BYTECODE_HEADER = struct.Struct("<4sIII")  # magic, flags, and the time and size of the source
_UTILITIES = """
    [ awk base64 basename bash cat chmod cksum cmp comm cp cut date dd df diff dirname du echo egrep env expr false
    find fold grep gunzip gzip head hostname id install join kill ln ls md5sum mkdir mkfifo mktemp mv nice nl nohup
    nproc od paste printenv printf ps pwd readlink realpath rm rmdir sed seq setsid sh sha1sum sha256sum sha512sum
    sleep sort split stat sync tac tail tar taskset tee test timeout touch tr true truncate uname uniq wc which whoami
    xargs yes zcat
"""


@functools.cache
def utilities() -> dict[str, Path]:
    found = {name: shutil.which(name, path="/usr/bin:/bin") for name in _UTILITIES.split()}
    return {name: Path(path) for name, path in found.items() if path}


def lend(layout: Layout, programs: Mapping[str, Path], place: str) -> None:
    """Puts programs in PLACE/bin, with their own loader and libraries beside them."""
    key = [place, {name: _stamp(file) for name, file in programs.items()}]
    copies = prepared_once("this machine's programs", key, lambda folder: _copy_programs(programs, place, folder))
    layout.show(copies, place)


def lend_fetched_python(layout: Layout, prefix: Path) -> None:
    """conda's Python has an RPATH, through which every library that it opens would find conda's libraries."""
    program = (prefix / "bin/python3").resolve()

    def make(folder: Path) -> None:
        patchelf(_copy(program, folder / program.name), "--set-rpath", "$ORIGIN/../lib")
        _revive_bytecode(prefix)

    layout.show(prefix, PYTHON_HOME)
    patched = prepared_once("Python for a room", program, make)
    layout.show(patched / program.name, f"{PYTHON_HOME}/bin/{program.name}")


def lend_own_python(layout: Layout) -> None:
    """The Python that runs gpuship, without its packages. It needs a room with this machine's glibc."""
    program = Path(sys.executable).resolve()
    standard = Path(sysconfig.get_path("stdlib"))
    inside = f"{sys.platlibdir}/{standard.name}"

    def make(folder: Path) -> None:
        modules = sorted(standard.glob("lib-dynload/*.so"))
        needs = libraries.needed_by([program, *modules])
        copies = [_copy(program, folder / "bin/python3")]
        copies += [_copy(module, folder / "modules" / module.name) for module in modules]
        copies += [_copy(file, folder / "private" / name) for name, file in needs.items() if not is_glibc(name)]
        for copy in copies:
            patchelf(copy, "--set-rpath", f"{PYTHON_HOME}/private")
        (folder / inside).mkdir(parents=True)

    folder = prepared_once("this machine's Python", _stamp(program), make)
    layout.show(folder, PYTHON_HOME)
    layout.show(standard, f"{PYTHON_HOME}/{inside}")
    layout.show(folder / "modules", f"{PYTHON_HOME}/{inside}/lib-dynload")
    if (standard / "site-packages").is_dir():
        layout.mount(f"{PYTHON_HOME}/{inside}/site-packages")


def _revive_bytecode(prefix: Path) -> None:
    """Installing changed the sources' times. Nothing in a room can mend that, and compiling is slow under QEMU."""
    for bytecode in prefix.glob("lib/python3.*/**/__pycache__/*.pyc"):
        source = bytecode.parent.with_name(bytecode.name.partition(".")[0] + ".py")
        data = bytecode.read_bytes()
        _, flags, _, size = _BYTECODE_HEADER.unpack_from(data)
        if not flags and source.exists() and source.stat().st_size == size:
            header = _BYTECODE_HEADER.pack(data[:4], flags, int(source.stat().st_mtime), size)
            write_atomically(bytecode, header + data[len(header) :])


def _copy_programs(programs: Mapping[str, Path], place: str, folder: Path) -> None:
    needs = libraries.needed_by(programs.values())
    for name, file in needs.items():
        _copy(file, folder / "lib" / name)
    loader = next((name for name in needs if name.startswith("ld-")), None)
    first_names: dict[Path, str] = {}
    for name, file in programs.items():
        copy = folder / "bin" / name
        first_name = first_names.setdefault(file.resolve(), name)
        if first_name == name:
            _adapt(_copy(file, copy), place, loader)
        else:  # one program that goes by the name that it is called by
            copy.symlink_to(first_name)


def _adapt(program: Path, place: str, loader: str | None) -> None:
    if not libraries.is_elf(program, host_arch()):
        return
    binary = read_binary(program)
    if binary and binary.needed:
        patchelf(program, "--set-interpreter", f"{place}/lib/{loader}", "--force-rpath", "--set-rpath", f"{place}/lib")
    with program.open("r+b") as file:
        file.seek(MARK_AT)
        file.write(b"\1")


def _copy(file: Path, copy: Path) -> Path:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, copy).chmod(0o755)
    return copy


def _stamp(file: Path) -> list[object]:
    status = file.stat()
    return [file.resolve(), status.st_size, status.st_mtime_ns]
