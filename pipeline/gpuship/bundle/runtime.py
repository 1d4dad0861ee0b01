"""Packs of compiler runtimes and vendors' libraries. They rarely change, so each is made once."""

import posixpath
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuship import events
from gpuship.bundle.closure import Library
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
    added: Sequence[Library], folders: list[str], toolchain: Toolchain, workspace: Workspace
) -> list[Pack]:
    families: dict[str, list[Library]] = defaultdict(list)
    for library in sorted(added, key=lambda library: library.name):
        families[library.family.name].append(library)
    return [_remembered(members, folders, toolchain, workspace) for _, members in sorted(families.items())]


def _remembered(members: list[Library], folders: list[str], toolchain: Toolchain, workspace: Workspace) -> Pack:
    sources = [_identity(library.source) for library in members]
    name = codec.digest([code_digest(), sources, folders])[:16]
    record = workspace.build / "runtime" / f"{name}.json"
    with locked(record.with_suffix(".lock")):
        pack = read_sealed(Pack, record)
        if pack is None or not is_present(pack, workspace):
            pack = _make(members, folders, toolchain, workspace, name)
            write_sealed(record, pack)
    return pack


def _identity(file: Path) -> tuple[Path, int, int]:
    """Without reading it, since it may be very large."""
    status = file.stat()
    return file.resolve(), status.st_size, status.st_mtime_ns


def _make(members: list[Library], folders: list[str], toolchain: Toolchain, workspace: Workspace, name: str) -> Pack:
    family = members[0].family
    scratch = fresh_folder(workspace.build / "runtime" / name)
    files: dict[str, Path] = {}
    for library in members:
        file = library.source.resolve()
        if family.may_modify:
            file = shutil.copyfile(file, scratch / library.name)
            relocator_for(toolchain).relocate(file, library.binary, ["."])
        for folder in folders:
            files[posixpath.join(folder, library.name)] = file
    for title, text in _licences(members[0], scratch).items():
        files[f"licenses/{family.name}/{title}"] = text
    platform = toolchain.platform
    pack = write_pack(files, _stem(family, platform), platform.os, workspace, family.kind)
    remove_tree(scratch)
    return pack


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
