"""Keeps a part's last build folder only where Ninja can be trusted with it.

Ninja goes by file times, and CMake keeps old settings and outputs. ccache makes starting over cheap.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpuship.build.job import Job
from gpuship.host.files import fresh_folder, read_record, write_atomically
from gpuship.records import codec


@dataclass(frozen=True)
class _Seen:
    """What a build folder was last built from."""

    settings: Mapping[str, str]
    files: Mapping[str, str]  # name: digest


def prepare_build_folder(job: Job, build_scripts: tuple[str, ...]) -> None:
    """`build_scripts` are the endings of the files that configure the build."""
    record = job.build.with_name("seen.json")
    # The source is judged file by file, so the folder's own place stands in for its digest.
    now = _Seen({**job.inputs, "the source": str(job.build)}, job.tree.files)
    if not _can_reuse(job, record, now, build_scripts):
        record.unlink(missing_ok=True)
        fresh_folder(job.build)
    write_atomically(record, codec.dumps(now))


def _can_reuse(job: Job, record: Path, now: _Seen, build_scripts: tuple[str, ...]) -> bool:
    before = read_record(_Seen, record)
    if before is None or not job.build.is_dir():
        return False
    if before.settings != now.settings or before.files.keys() != now.files.keys():
        return False
    edited = [name for name, digest in now.files.items() if before.files[name] != digest]
    if any(name.endswith(build_scripts) for name in edited):
        return False
    # Ninja notices an edit only if the file is younger than its last run.
    last_run = max(_modified(path) for path in (record, job.build / ".ninja_log") if path.exists())
    return all(_modified(job.tree.folder / name) > last_run for name in edited)


def _modified(path: Path) -> int:
    return path.lstat().st_mtime_ns
