"""Where releases and the shared compile cache are kept: a folder, or S3."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.errors import InputError

if TYPE_CHECKING:
    from gpuship.store.base import Store


def locate(text: str, base: Path) -> str:
    """Checks a store's address, and makes a folder's absolute."""
    if not text.strip() or (re.match(r"\w\w+:/", text) and not text.startswith("s3://")):
        raise InputError(f"{text!r} is not a store.", "Give a folder, or s3://bucket/prefix.")
    if not text.startswith("s3://"):
        return str((base / Path(text.replace("\\", "/")).expanduser()).resolve())
    bucket, *prefix = list(filter(None, text.removeprefix("s3://").split("/"))) or [""]
    if not re.fullmatch(r"[\w.-]{3,255}", bucket, re.ASCII) or {".", ".."} & set(prefix):
        raise InputError(f"{text!r} is not an S3 address.", "Write it like s3://bucket/prefix.")
    return "/".join(["s3:/", bucket, *prefix])


def open_store(location: str, *, unsafe_writes: bool = False) -> "Store":
    if location.startswith("s3://"):
        from gpuship.store.s3 import S3Store

        return S3Store(location, unsafe_writes=unsafe_writes)
    from gpuship.store.folder import FolderStore

    return FolderStore(Path(location))
