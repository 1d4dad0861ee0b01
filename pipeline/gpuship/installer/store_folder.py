"""Reads a product's folder, which may hold anything: only plain files are opened."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from gpuship.errors import DownloadError, InstallError, NotFoundError
from gpuship.host.files import BLOCK_SIZE
from gpuship.records.target import Pack

_CORRUPT = "The store is corrupt: run `gpuship verify` on it."


def read_document(root: Path, path: str, limit: int) -> bytes:
    data = b"".join(_blocks(root, path, limit))
    if len(data) > limit:
        raise InstallError(f"{root / path} is larger than {limit} bytes.", _CORRUPT)
    return data


def checked_pack(root: Path, pack: Pack) -> Path:
    _check(root, pack, _blocks(root, pack.path, pack.size))
    return root / pack.path


def checked_copy(root: Path, pack: Pack, copy: Path) -> Path:
    """Whoever can write to the store cannot change a copy after it was checked."""

    def copied() -> Iterator[bytes]:
        with copy.open("wb") as file:
            for block in _blocks(root, pack.path, pack.size):
                file.write(block)
                yield block

    _check(root, pack, copied())
    return copy


def _check(root: Path, pack: Pack, blocks: Iterator[bytes]) -> None:
    digest = hashlib.sha256()
    try:
        for block in blocks:
            digest.update(block)
    except NotFoundError as error:
        raise InstallError(error.message, _CORRUPT) from None
    if digest.hexdigest() != pack.sha256:
        raise InstallError(f"{root / pack.path} does not have the SHA-256 in the manifest.", _CORRUPT)


def _blocks(root: Path, path: str, limit: int) -> Iterator[bytes]:
    """Stops once it is past `limit`."""
    try:
        with open(_plain_file(root, path), "rb", opener=_open_at_once) as file:
            while file.tell() <= limit and (block := file.read(BLOCK_SIZE)):
                yield block
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotFoundError(f"{root / path} is missing.", "Check the address.") from error
    except OSError as error:
        message = f"Could not read {root / path}: {error.strerror}."
        raise DownloadError(message, "Check the store's folder and its permissions.") from error


def _plain_file(root: Path, path: str) -> Path:
    """A link may lead to another disk. That gives nothing away: only a pack with the manifest's digest is unpacked."""
    file = root / path
    if not stat.S_ISREG(file.stat().st_mode):
        raise InstallError(f"{root / path} is not a plain file.", _CORRUPT)
    return file


def _open_at_once(path: str, flags: int) -> int:
    """A FIFO that took the file's place meanwhile would wait for a writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
