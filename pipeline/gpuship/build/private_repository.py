"""A repository for a private copy, so that git answers there as in the original, and changes only the copy."""

import os
import shutil
from pathlib import Path

from gpuship.build import git
from gpuship.build.observing.journal import GIT, GIT_SETTINGS, state_of

_SHARED = ("config", "shallow", "packed-refs", "refs", "reftable", "info")
_OF_ONE_WORK_TREE = ("HEAD", "index", "sharedindex.*")
# A later line wins. The original's `worktree` would lead git back there.
_OVERRIDES = b"\n[core]\nworktree = ..\nbare = false\nfsmonitor = false\n"


def copy_repository(work_tree: Path, copy: Path) -> dict[str, str]:
    """The objects are borrowed, not copied. Gives the states of the original's settings."""
    own, shared = _git_folders(work_tree)
    settings = {str(shared / name): state_of(str(shared / name)) for name in GIT_SETTINGS}
    private = copy / GIT
    (private / "objects/info").mkdir(parents=True)
    (private / "objects/info/alternates").write_bytes(os.fsencode(shared / "objects") + b"\n")
    _copy_matches(shared, _SHARED, private)
    _copy_matches(own, _OF_ONE_WORK_TREE, private)
    with (private / "config").open("ab") as config:
        config.write(_OVERRIDES)
    git.refresh_index(copy)
    return settings


def _git_folders(work_tree: Path) -> tuple[Path, Path]:
    """Its own, and the one that it shares with other work trees. Mostly both are .git."""
    own = work_tree / GIT
    if own.is_file():  # a submodule's or a linked work tree's
        own = work_tree / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
    shared = own
    if (own / "commondir").is_file():
        shared = own / os.fsdecode((own / "commondir").read_bytes()).strip()
    return own.resolve(), shared.resolve()


def shared_git_folder(work_tree: Path) -> Path:
    _, shared = _git_folders(work_tree)
    return shared


def _copy_matches(folder: Path, patterns: tuple[str, ...], destination: Path) -> None:
    for pattern in patterns:
        for path in folder.glob(pattern):
            if path.is_dir():
                shutil.copytree(path, destination / path.name, ignore=shutil.ignore_patterns("*.lock"))
            else:
                shutil.copyfile(path, destination / path.name)
