"""Packs of compiler runtimes and vendors' libraries. They rarely change, so each is made once."""

import posixpath
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuship import events
from gpuship.bundle.authenticode import Signer
from gpuship.bundle.closure import Library
from gpuship.bundle.relocator import Search
from gpuship.bundle.relocators import relocator_for
from gpuship.compat.libraries import LibraryFamily
from gpuship.compat.toolkits import toolkit_version
from gpuship.host.files import fresh_folder, locked, remove_tree
from gpuship.host.sealed import read_sealed, write_sealed
from gpuship.records import codec
from gpuship.records.plan import Platform
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack, PackKind
from gpuship.toolchains.licences import licence_files
from gpuship.toolchains.toolchain import Toolchain
from gpuship.version import code_digest
from gpuship.work.packs import is_present, write_pack

# Visual Studio keeps no licence text beside these files.
_NOTICES = {
    "vcruntime": "These files are Microsoft's Visual C++ runtime. They are Distributable Code under the Microsoft "
    "Software License Terms of the Visual Studio that they came with.\n"
}


def runtime_packs(
    added: Sequence[Library], folders: list[str], toolchain: Toolchain, signer: Signer | None, workspace: Workspace
) -> list[Pack]:
    families: dict[str, list[Library]] = defaultdict(list)
    for library in sorted(added, key=lambda library: library.name):
        families[library.family.name].append(library)
    packer = _Packer(folders, toolchain, signer, workspace)
    return [packer.remembered(members) for _, members in sorted(families.items())]


@dataclass(frozen=True)
class _Packer:
    folders: list[str]
    toolchain: Toolchain
    signer: Signer | None
    workspace: Workspace

    def remembered(self, members: list[Library]) -> Pack:
        sources = [_identity(library.source) for library in members]
        name = codec.digest([code_digest(), sources, self.folders, self.signer and self.signer.identity])[:16]
        record = self.workspace.build / "runtime" / f"{name}.json"
        with locked(record.with_suffix(".lock")):
            pack = read_sealed(Pack, record)
            if pack is None or not is_present(pack, self.workspace):
                pack = self._make(members, fresh_folder(self.workspace.build / "runtime" / name))
                write_sealed(record, pack)
        return pack

    def _make(self, members: list[Library], scratch: Path) -> Pack:
        family = members[0].family
        files: dict[str, Path] = {}
        for library in members:
            file = library.source.resolve()
            if family.may_modify:
                file = shutil.copyfile(file, scratch / library.name)
                relocator_for(self.toolchain, self.signer).relocate(file, library.binary, Search(["."]))
            for folder in self.folders:
                files[posixpath.join(folder, library.name)] = file
        for title, text in _licences(members[0], scratch).items():
            files[f"licenses/{family.name}/{title}"] = text
        platform = self.toolchain.platform
        pack = write_pack(files, _stem(family, platform), platform.os, self.workspace, family.kind)
        remove_tree(scratch)
        return pack


def _identity(file: Path) -> tuple[Path, int, int]:
    """Without reading it, since it may be very large."""
    status = file.stat()
    return file.resolve(), status.st_size, status.st_mtime_ns


def _licences(library: Library, scratch: Path) -> Mapping[str, Path]:
    if found := licence_files(library.source):
        return found
    if notice := _NOTICES.get(library.family.name):
        file = scratch / "NOTICE.txt"
        file.write_bytes(notice.encode())
        return {file.name: file}
    events.warn(f"No licence text was found for {library.source}. Ship one with a part's `files`.")
    return {}


def _stem(family: LibraryFamily, platform: Platform) -> str:
    version = toolkit_version(platform.toolkit)
    if family.kind == PackKind.VENDOR and version:
        return f"{family.name}-{version}-{platform.os}-{platform.arch}"
    return f"{family.name}-{platform.os}-{platform.arch}"
