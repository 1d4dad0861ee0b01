"""Keeps the debug symbols of a part's files, for a pack that is published and not installed."""

import hashlib
import mmap
import posixpath
import shutil
from pathlib import Path

from gpuship import events
from gpuship.archives.pack import listing
from gpuship.binaries.facts import Binary, SymbolFile
from gpuship.binaries.formats import format_of
from gpuship.bundle.binutils import complaint_of, objcopy_beside
from gpuship.host.digests import walk
from gpuship.host.files import fresh_folder, remove_tree
from gpuship.records.plan import PartBuild
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack, PackKind
from gpuship.toolchains.go import BLANK_BUILD_ID
from gpuship.toolchains.toolchain import Toolchain
from gpuship.work.packs import write_pack

_COMPRESSED_BY_GO = b".zdebug_line\0"  # in a Windows program, where objcopy would damage what it unpacks
# The C runtime brings debug information of its own. A part's names the folder of its build, or Go's compiler.
_SIGNS_OF_OWN_LINES = (b"/build/parts/", b"Go cmd/compile", _COMPRESSED_BY_GO)
_NAMES_SHOWN = 5


class Symbols:
    def __init__(self, part: PartBuild, toolchain: Toolchain, workspace: Workspace) -> None:
        self._part = part
        self._strip = toolchain.strip
        self._workspace = workspace
        self._folder = fresh_folder(workspace.part(part.id) / "stage-symbols")
        self._without_lines: list[str] = []

    def keep(self, path: str, file: Path, binary: Binary) -> Path | None:
        """Call it before `file` is stripped. Gives the debug file that the stripped one is to name, if any."""
        if not self._part.platform.symbols:
            return None
        if apart := format_of(binary).symbols_apart(file):
            self._keep_apart(path, file, binary, apart)
            return None
        if self._strip is None:
            self._without_lines.append(path)
            return None
        _fill_in_build_id(file)
        debug_file = self._place(f"{path}.debug")
        arguments = ["--only-keep-debug"]
        if not _holds(file, _COMPRESSED_BY_GO):
            arguments.append("--decompress-debug-sections")
        complaint_of(objcopy_beside(self._strip), file, *arguments, file, debug_file)
        debug_file.chmod(0o644)
        if not any(_holds(debug_file, sign) for sign in _SIGNS_OF_OWN_LINES):
            self._without_lines.append(path)
        return debug_file

    def packs(self) -> tuple[Pack, ...]:
        """No pack for a part that has no programs or libraries."""
        self._warn()
        packs = []
        if files := listing(self._folder):
            stem = f"{self._part.shipping.product}-{self._part.id}-symbols"
            packs.append(write_pack(files, stem, self._part.platform.os, self._workspace, PackKind.SYMBOLS))
        remove_tree(self._folder)
        return tuple(packs)

    def _keep_apart(self, path: str, file: Path, binary: Binary, apart: SymbolFile) -> None:
        found = self._find(apart)
        if found is None:
            self._without_lines.append(path)
            return
        kept = shutil.copyfile(found, self._place(posixpath.join(posixpath.dirname(path), apart.name)))
        is_shipped_too = file.with_name(apart.name).exists()
        if not is_shipped_too and binary.appended is None:
            format_of(binary).renew_mark(file, kept, apart.mark)

    def _find(self, apart: SymbolFile) -> Path | None:
        """The linker left it somewhere in a build tree, perhaps that of a part from which the file was copied."""
        for part in (self._part, *self._part.all_needs):
            for _, found in walk(self._workspace.part(part.id), lambda path: path == self._folder):
                if found.name == apart.name and _holds(found, apart.mark):
                    return found
        return None

    def _place(self, path: str) -> Path:
        file = self._folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def _warn(self) -> None:
        if not self._without_lines:
            return
        names = ", ".join(self._without_lines[:_NAMES_SHOWN])
        if len(self._without_lines) > _NAMES_SHOWN:
            names += f" and {len(self._without_lines) - _NAMES_SHOWN} more"
        events.warn(
            f"{self._part.id} built no debug information for {names}, so a crash there resolves to no line. "
            "Let the build use CFLAGS, CXXFLAGS and LDFLAGS, and take out any -s, -w for Go, or strip."
        )


def _fill_in_build_id(file: Path) -> None:
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as data:
        at = data.find(BLANK_BUILD_ID, 0)
        if at >= 0:
            data[at : at + len(BLANK_BUILD_ID)] = hashlib.sha256(data).digest()[: len(BLANK_BUILD_ID)]


def _holds(file: Path, wanted: bytes) -> bool:
    if not file.is_file() or not file.stat().st_size:
        return False
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(wanted, 0) >= 0
