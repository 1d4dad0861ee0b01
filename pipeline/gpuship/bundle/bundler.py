"""Bundles one part, from its own tree alone, so that its packs never depend on the target that uses them."""

import os
import posixpath
import shutil
from pathlib import Path

from gpuship.archives.pack import listing
from gpuship.binaries.loader import key
from gpuship.binaries.tree import PROVIDES_FOLDER, PROVIDES_SUFFIX, Tree, folder_tree
from gpuship.bundle import patching
from gpuship.bundle.authenticode import Signer
from gpuship.bundle.closure import added_libraries, runtime_folders
from gpuship.bundle.runtime import runtime_packs
from gpuship.compat import libraries
from gpuship.errors import BundleError
from gpuship.host.digests import walk
from gpuship.host.files import fresh_folder, remove_tree, write_atomically
from gpuship.records.plan import PartBuild
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack
from gpuship.records.text import glob_pattern
from gpuship.toolchains.toolchain import Toolchain
from gpuship.work.packs import write_pack


def bundle(part: PartBuild, toolchain: Toolchain, signer: Signer | None, workspace: Workspace) -> tuple[Pack, ...]:
    stage = fresh_folder(workspace.part(part.id) / "stage")
    _copy_shipped(part, workspace.out(part.id), stage)
    shipped, needed = folder_tree(stage), [folder_tree(workspace.out(need.id)) for need in part.all_needs]
    for damage in shipped.corrupt.values():
        raise BundleError(f"{part.id}: {damage.message}", damage.remedy)
    locations = {
        posixpath.basename(path): path for tree in (*needed, shipped) for path in (*tree.executable, *tree.links)
    }
    own_names = {key(name, part.platform.os) for name in (*locations, *_built_names(part, workspace))}
    added = added_libraries(part, shipped, own_names, toolchain.library_folders)
    for path in shipped.binaries:
        _finish(stage, path, shipped, locations, toolchain, signer)
    _declare_provides(part, shipped, stage)
    own = write_pack(listing(stage), f"{part.shipping.product}-{part.id}", part.platform.os, workspace)
    remove_tree(stage)
    return own, *runtime_packs(added, runtime_folders(part, shipped, needed), toolchain, workspace)


def _copy_shipped(part: PartBuild, out: Path, stage: Path) -> None:
    files = dict(walk(out))
    chosen = set() if part.shipping.ship else set(files)
    for glob in part.shipping.ship:
        if not (found := set(filter(glob_pattern(glob).match, files))):
            raise BundleError(f"{part.id} has no file that matches {glob!r} in {out}.", "Correct its `ship`.")
        chosen |= found
    _refuse_case_clash(part, chosen)
    for name in chosen:
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        if not files[name].is_symlink():
            shutil.copyfile(files[name], stage / name).chmod(files[name].stat().st_mode | 0o600)
            continue
        real = Path(os.path.realpath(files[name]))
        if not real.exists() or not real.is_relative_to(out.resolve()):
            message = f"{part.id} ships the link {name}, which leads to {real}, not to one of its files."
            raise BundleError(message, "Ship the file itself.")
        if part.platform.os == "windows":  # Explorer drops links
            (shutil.copytree if real.is_dir() else shutil.copy)(real, stage / name)
        else:
            (stage / name).symlink_to(os.path.relpath(real, files[name].parent.resolve()))


def _declare_provides(part: PartBuild, shipped: Tree, stage: Path) -> None:
    needed = {name for binary in shipped.binaries.values() for name in binary.needed}
    if left := sorted(name for name in needed if libraries.is_provided(name, part.shipping.provides)):
        write_atomically(stage / f"{PROVIDES_FOLDER}{part.name}{PROVIDES_SUFFIX}", "\n".join([*left, ""]).encode())


def _refuse_case_clash(part: PartBuild, names: set[str]) -> None:
    seen: dict[str, str] = {}
    for name in sorted(names) if part.platform.os == "windows" else ():
        if seen.setdefault(name.lower(), name) != name:
            raise BundleError(f"{part.id} ships {seen[name.lower()]} and {name}, one file on Windows.", "Rename one.")


def _built_names(part: PartBuild, workspace: Workspace) -> list[str]:
    """The project's libraries that another part ships. One of the same name on the builder must not be taken."""
    files = walk(workspace.part(part.id), lambda path: path.name in ("CMakeFiles", "source", "stage"))
    return [path.name for _, path in files if not libraries.family_of(path.name)]


def _finish(
    stage: Path, path: str, shipped: Tree, locations: dict[str, str], toolchain: Toolchain, signer: Signer | None
) -> None:
    binary, file, family = shipped.binaries[path], stage / path, libraries.family_of(posixpath.basename(path))
    if binary.kind == "static":
        patching.clear_archive_times(file)
        return
    is_foreign = (binary.os, binary.arch) != (toolchain.platform.os, toolchain.platform.arch)
    if is_foreign or binary.signed or (family and not family.may_modify):
        return
    patching.strip(file, binary, toolchain.strip)
    if binary.os == "linux" and binary.needed:
        folders = {posixpath.dirname(each) or "." for each in locations.values()}
        patching.set_search_path(file, patching.search_path(path, binary, locations, folders))
    if signer:
        signer.sign(file)
