"""Carries packs, records and evidence between machines, as plain tar files."""

import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.errors import InputError
from gpuship.host.files import read_record, replacing
from gpuship.records.plan import PartBuild, Plan
from gpuship.records.work import Bundled
from gpuship.release.parts import record_path


def load(plan: Plan, paths: Iterable[Path]) -> None:
    for path in paths:
        files = sorted(path.rglob("*.tar")) if path.is_dir() else [path]
        if not files or not files[0].is_file():
            raise InputError(f"{path} is not a file from --save, or a folder of them.", "Check the path.")
        for file in files:
            unpack(file, plan.workspace.dist)


def save_packs(plan: Plan, parts: Sequence[PartBuild], file: Path, *, with_data: bool) -> None:
    dist, records = plan.workspace.dist, [record_path(plan, part.id) for part in parts]
    packs = [dist / pack.path for path in records if (found := read_record(Bundled, path)) for pack in found.packs]
    _save(plan, [*records, *packs, *([dist / "data"] if with_data else [])], file)


def save_results(plan: Plan, file: Path) -> None:
    dist, ids = plan.workspace.dist, [planned.target.id for planned in plan.targets]
    _save(plan, [path for id in ids for path in (dist / "evidence" / id, dist / "audits" / f"{id}.json")], file)


def _save(plan: Plan, paths: Sequence[Path], file: Path) -> None:
    with replacing(file.absolute()) as temporary, tarfile.open(temporary, "w") as tar:
        for path in filter(Path.exists, dict.fromkeys(paths)):
            tar.add(path, path.relative_to(plan.workspace.dist).as_posix())
