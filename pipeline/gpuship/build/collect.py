"""Puts a part's `files` into its tree."""

import os
import shutil
from pathlib import Path

from gpuship.build import launcher
from gpuship.build.job import Job
from gpuship.errors import BuildError
from gpuship.host.digests import walk
from gpuship.host.files import sha256_file
from gpuship.work.globs import glob_pattern

_NOT_OUTPUT = ("CMakeFiles", launcher.LINK)
_WILDCARDS = frozenset("*?[{")


def collect_files(job: Job) -> None:
    for folder, globs in job.part.recipe.files.items():
        destination = job.out / folder
        destination.mkdir(parents=True, exist_ok=True)
        for glob in globs:
            found = _matches(job, glob)
            if not found:
                raise BuildError(
                    f"{job.part.id} has no file that matches {glob!r} in {job.build}.",
                    "Correct `files`. Braces give choices, as in *.{so,dll}, and **/ looks in every folder.",
                )
            for path in found:
                _copy_with_links(job, path, destination)


def _matches(job: Job, glob: str) -> list[Path]:
    def is_skipped(path: Path) -> bool:
        return path.name in _NOT_OUTPUT or path in (job.workspace.build, job.workspace.dist)

    folder, pattern = _where_to_look(job, glob)
    regex = glob_pattern(pattern)
    return sorted(path for name, path in walk(folder, is_skipped) if regex.match(name))


def _where_to_look(job: Job, glob: str) -> tuple[Path, str]:
    """The deepest folder that the glob names outright, and the pattern for what is in it."""
    first, _, rest = glob.replace("\\", "/").partition("/")
    starts_with_placeholder = job.fill(first) != first
    if starts_with_placeholder:
        folder = Path(job.fill(first))
        steps = rest.split("/")
    else:
        folder = job.build
        steps = glob.split("/")
    while len(steps) > 1 and _WILDCARDS.isdisjoint(steps[0]):
        folder /= steps.pop(0)
    return folder, "/".join(steps)


def _copy_with_links(job: Job, path: Path, destination: Path) -> None:
    """A library comes with the links that lead to it, and a link with its file."""
    real = Path(os.path.realpath(path))
    if not real.is_file():
        raise BuildError(f"{path} is a link that leads to no file.", "Correct the part's `files`.")
    copy = destination / real.name
    if copy.exists() and sha256_file(copy) != sha256_file(real):
        raise BuildError(f"{job.part.id} has two different files for {copy}.", "Make the globs in `files` narrower.")
    shutil.copy(real, copy)
    link_names = {other.name for other in path.parent.iterdir() if other.is_symlink() and other.resolve() == real}
    for name in link_names - {real.name}:
        link = destination / name
        link.unlink(missing_ok=True)
        link.symlink_to(real.name)
