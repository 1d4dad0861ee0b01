"""Puts a part's `files` into its tree."""

import os
import shutil
from pathlib import Path

from gpuship.build import launcher
from gpuship.build.job import Job
from gpuship.errors import BuildError
from gpuship.host.digests import walk
from gpuship.host.files import sha256_file
from gpuship.records.text import glob_pattern

_NOT_OUTPUT = ("CMakeFiles", launcher.LINK)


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
    first, _, rest = glob.replace("\\", "/").partition("/")
    is_folder = job.fill(first) != first
    base, pattern = (Path(job.fill(first)), rest) if is_folder else (job.build, glob)
    while pattern.partition("/")[1] and not set("*?[{") & set(pattern.partition("/")[0]):
        step, _, pattern = pattern.partition("/")
        base /= step
    regex, ours = glob_pattern(pattern), (job.workspace.build, job.workspace.dist)
    return sorted(path for name, path in walk(base, lambda p: p.name in _NOT_OUTPUT or p in ours) if regex.match(name))


def _copy_with_links(job: Job, path: Path, destination: Path) -> None:
    """A library comes with the links that lead to it, and a link with its file."""
    real = Path(os.path.realpath(path))
    if not real.is_file():
        raise BuildError(f"{path} is a link that leads to no file.", "Correct the part's `files`.")
    copy = destination / real.name
    if copy.exists() and sha256_file(copy) != sha256_file(real):
        raise BuildError(f"{job.part.id} has two different files for {copy}.", "Make the globs in `files` narrower.")
    shutil.copy(real, copy)
    for link in {path, *(other for other in path.parent.iterdir() if other.is_symlink() and other.resolve() == real)}:
        if link.name != real.name:
            (destination / link.name).unlink(missing_ok=True)
            (destination / link.name).symlink_to(real.name)
