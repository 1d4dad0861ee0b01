"""Files that are whole or absent, and locks between processes."""

import errno
import hashlib
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeVar

from gpuship import events
from gpuship.host.native import native
from gpuship.records import codec

T = TypeVar("T")
BLOCK_SIZE = 1 << 20  # for files that are too large to read at once
_LOCK_POLL_SECONDS = 0.05


def cache_home() -> Path:
    """Toolchains, downloads and compile results, shared by all of a user's projects."""
    if chosen := os.environ.get("GPUSHIP_CACHE"):
        return Path(chosen).absolute()
    if caches := os.environ.get(native.CACHE_VARIABLE):
        return Path(caches, "gpuship")
    return Path.home() / ".cache" / "gpuship"


def machine_id(*, create: bool = False) -> str:
    """Random, since containers and virtual machines share host names. Empty until it is created."""
    path = cache_home() / "machine-id"
    if create:
        with locked(path.with_suffix(".lock")):
            if not path.exists():
                write_atomically(path, uuid.uuid4().hex.encode())
    if not path.exists():
        return ""
    return path.read_text()


def sha256_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(BLOCK_SIZE):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name to write, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write_line(text: str, stream: TextIO) -> None:
    """A reader that has had enough, such as `head`, does not stop the work or change its exit status."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):  # the second is a terminal that was closed
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def read_record(kind: type[T], path: Path) -> T | None:
    """A record of past work. One that is missing or damaged only means that the work is done again."""
    try:
        return codec.loads(kind, path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def remove_tree(folder: Path) -> None:
    """Removes a folder if it is there, with the read-only files and folders that some tools leave."""
    try:
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass
    except PermissionError:
        _make_writable(folder)
        shutil.rmtree(folder)


def _make_writable(folder: Path) -> None:
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            entry = Path(parent, name)
            if not entry.is_symlink():
                entry.chmod(entry.stat().st_mode | stat.S_IRWXU)


def fresh_folder(folder: Path) -> Path:
    remove_tree(folder)
    folder.mkdir(parents=True)
    return folder


@contextmanager
def locked(path: Path, waiting_for: str = "") -> Iterator[None]:
    """Excludes other threads and processes. The system lets go when the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        if not native.try_lock(file):
            if waiting_for:
                events.note(f"Waiting for {waiting_for}.")
            while not native.try_lock(file):
                time.sleep(_LOCK_POLL_SECONDS)
        yield
