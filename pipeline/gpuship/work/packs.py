"""Packs on this machine: keeping them under their digest, and laying a target's out as one folder."""

import os
import shutil
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from gpuship.archives import pack as packing
from gpuship.archives.unpack import unpack
from gpuship.errors import BundleError
from gpuship.host.files import fresh_folder, locked, remove_tree, sha256_file
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack, PackKind

SHORT_DIGEST = 16  # the characters of a pack's digest that name its unpacked copy


def write_pack(
    files: Mapping[str, Path], stem: str, os_name: str, workspace: Workspace, kind: PackKind | str = PackKind.PART
) -> Pack:
    extension = packing.extension(os_name)
    temporary = workspace.dist / "packs" / f".{uuid.uuid4().hex}.tmp"
    temporary.parent.mkdir(parents=True, exist_ok=True)
    try:
        packing.pack(files, temporary, extension)
        digest = sha256_file(temporary)
        pack = Pack(f"packs/{digest}/{stem}{extension}", digest, temporary.stat().st_size, kind=kind)
        (workspace.dist / pack.path).parent.mkdir(exist_ok=True)
        temporary.replace(workspace.dist / pack.path)
    finally:
        temporary.unlink(missing_ok=True)
    return pack


def is_present(pack: Pack, workspace: Workspace) -> bool:
    path = workspace.dist / pack.path
    return path.is_file() and path.stat().st_size == pack.size


def lay_out(packs: Iterable[Pack], workspace: Workspace, folder: Path) -> Path:
    """Makes `folder` the tree that unpacking all the packs gives, unpacking each pack only once."""
    fresh_folder(folder)
    first_pack: dict[str, Pack] = {}
    for pack in packs:
        for name, path in packing.listing(_unpacked(pack, workspace)).items():
            if name not in first_pack:
                first_pack[name] = pack
                _place(path, folder / name, share=pack.kind == PackKind.VENDOR)
            elif _content(folder / name) != _content(path):
                raise BundleError(
                    f"{first_pack[name].file} and {pack.file} both hold {name}, with different bytes.",
                    "Ship it from one part only, with `ship` or `files`.",
                )
    return folder


def _unpacked(pack: Pack, workspace: Workspace) -> Path:
    folder = workspace.unpacked / pack.sha256[:SHORT_DIGEST]
    archive = workspace.dist / pack.path
    with locked(folder.with_suffix(".lock")):
        if not folder.is_dir():
            if sha256_file(archive) != pack.sha256:
                raise BundleError(f"{archive} is not the pack that was bundled.", "Delete it, and bundle again.")
            partial = folder.with_suffix(".partial")
            remove_tree(partial)
            unpack(archive, partial)
            partial.rename(folder)
    return folder


def _place(source: Path, destination: Path, *, share: bool) -> None:
    """A vendor's large files are hard links. The others are copies, which a test may change."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if share and not source.is_symlink() and source.stat().st_dev == destination.parent.stat().st_dev:
        os.link(source, destination)
    else:
        shutil.copy(source, destination, follow_symlinks=False)


def _content(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    return sha256_file(path)
