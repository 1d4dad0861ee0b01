"""Packs of compiler runtimes and NVIDIA's libraries. They rarely change, so each is made once."""

import posixpath
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gpuship import events
from gpuship.bundle import patching
from gpuship.bundle.closure import Library
from gpuship.compat.toolkits import toolkit_version
from gpuship.host.files import fresh_folder, locked, read_record, remove_tree, write_atomically
from gpuship.records import codec
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack
from gpuship.toolchains.licences import licence_files
from gpuship.toolchains.toolchain import Toolchain
from gpuship.version import __version__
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
    sources = [(each.source.resolve(), each.source.stat().st_size, each.source.stat().st_mtime_ns) for each in members]
    record = workspace.build / "runtime" / f"{codec.digest([__version__, sources, folders])[:16]}.json"
    with locked(record.with_suffix(".lock")):
        pack = read_record(Pack, record)
        if pack is None or not is_present(pack, workspace):
            pack = _make(members, folders, toolchain, workspace, record.stem)
            write_atomically(record, codec.dumps(pack))
    return pack


def _make(members: list[Library], folders: list[str], toolchain: Toolchain, workspace: Workspace, name: str) -> Pack:
    family, platform = members[0].family, toolchain.platform
    scratch, files = fresh_folder(workspace.build / "runtime" / name), dict[str, Path]()
    for library in members:
        file = library.source.resolve()
        if family.may_modify:
            file = shutil.copyfile(file, scratch / library.name)
            patching.strip(file, library.binary, toolchain.strip)
            if platform.os == "linux" and library.binary.needed:
                patching.set_search_path(file, ["$ORIGIN"])
        files |= {posixpath.join(folder, library.name): file for folder in folders}
    licences = licence_files(members[0].source)
    if not licences and family.name in _NOTICES:
        licences = {"NOTICE.txt": scratch / "NOTICE.txt"}
        licences["NOTICE.txt"].write_bytes(_NOTICES[family.name].encode())
    if not licences:
        events.warn(f"No licence text was found for {members[0].source}. Ship one with a part's `files`.")
    files |= {f"licenses/{family.name}/{text}": path for text, path in licences.items()}
    release = toolkit_version(platform.toolkit) if family.kind == "vendor" else ""
    stem = "-".join(filter(None, (family.name, release, platform.os, platform.arch)))
    pack = write_pack(files, stem, platform.os, workspace, family.kind)
    remove_tree(scratch)
    return pack
