"""Carries packs, records and evidence between machines, as plain tar files."""

import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.build.left_out import SHARD_FOLDER, first_in_tar
from gpuship.errors import InputError
from gpuship.host.files import read_record, replacing
from gpuship.records.plan import PartBuild, Plan
from gpuship.records.work import Bundled
from gpuship.release.parts import record_path


def load(plan: Plan, paths: Iterable[Path]) -> None:
    for path in paths:
        for file in _saved_files(path):
            first = first_in_tar(file)
            if first and first.startswith(SHARD_FOLDER):
                raise InputError(f"{file} is a shard, which has no packs.", "Give it to --compiled, not to --load.")
            unpack(file, plan.workspace.dist)


def save_packs(plan: Plan, parts: Sequence[PartBuild], file: Path, *, with_data: bool) -> None:
    dist = plan.workspace.dist
    records = [record_path(plan, part.id) for part in parts]
    paths = list(records)
    for record in records:
        if bundled := read_record(Bundled, record):
            paths += [dist / pack.path for pack in bundled.files]
    if with_data:
        paths.append(dist / "data")
    _save(plan, paths, file)


def save_results(plan: Plan, file: Path) -> None:
    dist = plan.workspace.dist
    paths = []
    for planned in plan.targets:
        paths.append(dist / "evidence" / planned.target.id)
        paths.append(dist / "audits" / f"{planned.target.id}.json")
    _save(plan, paths, file)


def _saved_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    files = sorted(path.rglob("*.tar"))
    if not files or not all(file.is_file() for file in files):
        raise InputError(f"{path} is not a file from --save, or a folder of them.", "Check the path.")
    return files


def _save(plan: Plan, paths: Sequence[Path], file: Path) -> None:
    with replacing(file.absolute()) as temporary, tarfile.open(temporary, "w") as tar:
        for path in dict.fromkeys(paths):  # parts share packs
            if path.exists():
                tar.add(path, path.relative_to(plan.workspace.dist).as_posix())
