"""Where releases and the shared compile cache are kept: a folder, or S3."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.errors import InputError
from gpuship.host.secrets import holds_key

if TYPE_CHECKING:
    from gpuship.store.base import Store

_S3 = "s3://"
_URL = re.compile(r"\w\w+:/")  # one letter would be a Windows drive
_LOGIN = re.compile(r"[^/\\]{2,}:.*@", re.DOTALL)
_KEYS_GO_ELSEWHERE = "Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL."
_BUCKET = re.compile(r"[\w.-]{3,255}", re.ASCII)


def locate(text: str, base: Path) -> str:
    """Checks a store's address, and makes a folder's absolute. An error never quotes it, since it may hold keys."""
    if holds_key(text):
        raise InputError("That is a signing key, not a store.", "Give a folder, or s3://bucket/prefix.")
    if text.startswith(_S3):
        return _s3_address(text)
    if not text.strip() or _URL.match(text.lstrip()) or _LOGIN.match(text):
        raise InputError("That address is not a store.", f"Give a folder, or s3://bucket/prefix. {_KEYS_GO_ELSEWHERE}")
    try:
        folder = Path(text.replace("\\", "/")).expanduser()
    except RuntimeError:
        raise InputError("The store's address starts with the ~ of no known user.", "Give its whole path.") from None
    return str((base / folder).resolve())


def _s3_address(text: str) -> str:
    steps = [step for step in text.removeprefix(_S3).split("/") if step]
    has_bucket = bool(steps) and _BUCKET.fullmatch(steps[0])
    has_query = "?" in text
    if not has_bucket or has_query or "." in steps or ".." in steps:
        raise InputError("That is not an S3 address.", f"Write it like s3://bucket/prefix. {_KEYS_GO_ELSEWHERE}")
    return _S3 + "/".join(steps)


def open_store(location: str, *, unsafe_writes: bool = False) -> "Store":
    if location.startswith(_S3):
        from gpuship.store.s3 import S3Store

        return S3Store(location, unsafe_writes=unsafe_writes)
    from gpuship.store.folder import FolderStore

    return FolderStore(Path(location))
