"""A copy of the source for one build alone, which it may write to."""

import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuship.build import git
from gpuship.build.left_out import LeftOut, is_tools
from gpuship.build.observing.journal import state_of
from gpuship.build.sources import SourceTree
from gpuship.compat.systems import system_of
from gpuship.host.digests import Skip, walk
from gpuship.host.files import fresh_folder
from gpuship.host.machine import host_os
from gpuship.records.settings import Workspace

_DAY_NS = 86_400 * 10**9
_COMPILED_STARTS = (b"\x7fELF", b"!<arch>", b"MZ")
_COMPILED_SUFFIXES = (".o", ".obj")


@dataclass(frozen=True)
class PrivateCopy:
    folder: Path
    extras: dict[str, str]  # what is left out of the source and was copied all the same: its state at the time


def copy_source(tree: SourceTree, place: Path, workspace: Workspace, left_out: LeftOut) -> PrivateCopy:
    """Within `place`, it lies among links to the rest of the project, so that `../include` leads where it did."""
    fresh_folder(place)
    folder = place
    if not tree.is_download and system_of(host_os()).keeps_links:
        folder = _among_links(tree.folder, place, workspace, left_out)
    ignored = set() if tree.is_download else set(git.ignored_paths(tree.folder))
    extras = {name: state_of(str(tree.folder / name)) for name in _extras(tree, ignored, left_out)}
    for name, entry in tree.entries.items():
        _copy(entry.path, folder / name)
    for name in extras:
        _copy(tree.folder / name, folder / name)
    _set_times(folder, ignored)
    _point_to_repository(tree.folder, folder, workspace)
    return PrivateCopy(folder, extras)


def project_top(source: Path, workspace: Workspace) -> Path:
    """The repository's folder, or else the one that holds both the config and the source."""
    if source.drive != workspace.root.drive:
        return source
    common = Path(os.path.commonpath([source, workspace.root]))
    return git.work_tree_of(common) or common


def _among_links(source: Path, place: Path, workspace: Workspace, left_out: LeftOut) -> Path:
    original = project_top(source, workspace)
    copy = place
    for step in source.relative_to(original).parts:
        for sibling in original.iterdir():
            # git finds the repository that holds the copy by itself, and sees its true state that way.
            is_found_anyway = sibling.name == ".git" and workspace.root.is_relative_to(original)
            if sibling.name != step and sibling not in left_out.shared_folders and not is_found_anyway:
                (copy / sibling.name).symlink_to(sibling)
        original /= step
        copy /= step
        copy.mkdir()
    return copy


def _extras(tree: SourceTree, ignored: set[str], left_out: LeftOut) -> list[str]:
    """What git tracks, and what the project keeps beside the config and in build/ and dist/."""
    if tree.is_download:
        return []
    names = git.tracked_files(tree.folder)

    def is_skipped(path: Path) -> bool:
        is_ignored = path.relative_to(tree.folder).as_posix() in ignored
        return is_ignored or left_out.is_ours(path) or is_tools(path)

    for path in (*left_out.release_files, *left_out.shared_folders):
        if path.is_relative_to(tree.folder) and not is_skipped(path):
            names += [file.relative_to(tree.folder).as_posix() for file in _files(path, is_skipped)]
    paths = {name: tree.folder / name for name in names if name not in tree.entries}
    # The lock changes as other parts fetch their tools.
    return [name for name, path in paths.items() if path.is_file() and path != left_out.lock_file]


def _files(path: Path, is_skipped: Skip) -> Iterator[Path]:
    if path.is_file():
        yield path
    for _, file in walk(path, is_skipped):
        yield file


def _copy(original: Path, copy: Path) -> None:
    """A file that is gone is left out. The build gives no result if it then asks for it."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    if original.is_dir() and not original.is_symlink():
        copy.mkdir(exist_ok=True)
    elif os.path.lexists(original):
        shutil.copy(original, copy, follow_symlinks=False)


def _set_times(folder: Path, ignored: set[str]) -> None:
    """make goes by times. So all sources get one, and what somebody once built among them gets an earlier one."""
    now = time.time_ns()
    for name, path in walk(folder):
        if path.is_symlink():
            continue
        is_ignored = any(step.as_posix() in ignored for step in (Path(name), *Path(name).parents))
        moment = now - _DAY_NS if is_ignored or _is_compiled(path) else now
        os.utime(path, ns=(moment, moment))


def _is_compiled(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        return path.suffix in _COMPILED_SUFFIXES or file.read(8).startswith(_COMPILED_STARTS)


def _point_to_repository(source: Path, copy: Path, workspace: Workspace) -> None:
    """Where the source is a repository of its own, git would else answer for the one around the copy."""
    pointer = source / ".git"
    if workspace.root.is_relative_to(source) or not pointer.exists():
        return
    if pointer.is_file():  # a submodule's or a linked work tree's
        pointer = source / pointer.read_text("utf-8").removeprefix("gitdir:").strip()
    (copy / ".git").write_text(f"gitdir: {pointer.resolve().as_posix()}\n", "utf-8")
