"""Records that carry their own digest, so that damage shows even where it leaves valid JSON of the right shape."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from gpuship.host.files import read_record, remove, write_atomically
from gpuship.records import codec

T = TypeVar("T")


@dataclass(frozen=True)
class _Seal:
    seal: str


def write_sealed(path: Path, record: object) -> None:
    if path.is_dir():
        remove(path)
    write_atomically(path, codec.dumps(codec.to_json(record) | {"seal": codec.digest(record)}))


def read_sealed(kind: type[T], path: Path) -> T | None:
    """None for one that is missing or damaged."""
    record = read_record(kind, path)
    if record is None or read_record(_Seal, path) != _Seal(codec.digest(record)):
        return None
    return record
