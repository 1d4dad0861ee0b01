"""Where releases and the shared compile cache are kept: a folder, or S3."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.errors import InputError

if TYPE_CHECKING:
    from gpuship.store.base import Store

_S3 = "s3://"
_URL = re.compile(r"\w\w+:/")  # one letter would be a Windows drive
_BUCKET = re.compile(r"[\w.-]{3,255}", re.ASCII)


def locate(text: str, base: Path) -> str:
    """Checks a store's address, and makes a folder's absolute."""
    if text.startswith(_S3):
        return _s3_address(text)
    if not text.strip() or _URL.match(text):
        raise InputError(f"{text!r} is not a store.", "Give a folder, or s3://bucket/prefix.")
    folder = Path(text.replace("\\", "/")).expanduser()
    return str((base / folder).resolve())


def _s3_address(text: str) -> str:
    steps = [step for step in text.removeprefix(_S3).split("/") if step]
    has_bucket = bool(steps) and _BUCKET.fullmatch(steps[0])
    if not has_bucket or "." in steps or ".." in steps:
        raise InputError(f"{text!r} is not an S3 address.", "Write it like s3://bucket/prefix.")
    return _S3 + "/".join(steps)


def open_store(location: str, *, unsafe_writes: bool = False) -> "Store":
    if location.startswith(_S3):
        from gpuship.store.s3 import S3Store

        return S3Store(location, unsafe_writes=unsafe_writes)
    from gpuship.store.folder import FolderStore

    return FolderStore(Path(location))
