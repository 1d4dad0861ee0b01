"""Files that are whole or absent, and locks between processes."""

import hashlib
import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeVar

from gpuship import events
from gpuship.host.native import native
from gpuship.records import codec

T = TypeVar("T")
BLOCK_SIZE = 1 << 20  # for files that are too large to read at once
_LOCK_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 10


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
    if create and not _read_id(path):
        with locked(path.with_suffix(".lock")):
            if not _read_id(path):
                remove(path)
                write_atomically(path, os.urandom(16).hex().encode())
    return _read_id(path)


def _read_id(path: Path) -> str:
    """A damaged one counts as none."""
    if not path.is_file():
        return ""
    text = path.read_bytes().decode(errors="replace").strip()
    if not re.fullmatch("[0-9a-f]{32}", text):
        return ""
    return text


def sha256_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(BLOCK_SIZE):
            digest.update(block)
    return digest.hexdigest()


def temporary_name(beside: Path) -> Path:
    return beside.with_name(f".{os.urandom(6).hex()}.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name to write, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_name(path)
    try:
        yield temporary
        move(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def move(path: Path, to: Path) -> None:
    """Replaces a file that is there."""
    _patiently(lambda: path.replace(to))


def _patiently(change: Callable[[], object]) -> None:
    """Windows refuses to move or remove what is open, and a virus scanner opens each new file for a moment."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            change()
            return
        except OSError as error:
            if not native.may_be_in_use(error) or time.monotonic() > deadline:
                raise
        time.sleep(_LOCK_POLL_SECONDS)


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write_line(text: str, stream: TextIO) -> None:
    """A reader that has had enough, such as `head`, does not stop the work or change its exit status."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        if error.errno not in native.READER_IS_GONE:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def read_record(kind: type[T], path: Path) -> T | None:
    """A record of past work. One that is missing or damaged only means that the work is done again."""
    try:
        return codec.loads(kind, read_own_file(path))
    except ValueError:
        return None


def read_own_file(path: Path) -> bytes:
    """A file that gpuship can write again. Empty if it cannot be read, and a folder in its place is cleared away."""
    try:
        return path.read_bytes()
    except OSError:
        if path.is_dir():
            remove(path)
        return b""


def remove(path: Path) -> None:
    """Removes whatever is there: a file, a link or a folder."""
    if path.is_dir() and not _is_link(path):
        remove_tree(path)
    elif os.path.lexists(path):
        _patiently(lambda: native.unlink(path))


def _is_link(path: Path) -> bool:
    try:
        return native.is_link(path.lstat())
    except FileNotFoundError:
        return False


def remove_tree(folder: Path) -> None:
    """Removes a folder if it is there, with the read-only files and folders that some tools leave."""
    _patiently(lambda: _remove_tree(folder))


def _remove_tree(folder: Path) -> None:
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
    remove(folder)
    folder.mkdir(parents=True)
    return folder


def own_folder(folder: Path) -> Path:
    """Makes a folder of gpuship's own if it is not there, even where a file has taken its place."""
    if folder.is_file():
        folder.unlink(missing_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def locked(path: Path, waiting_for: str = "", quiet_seconds: float = 0) -> Iterator[None]:
    """Excludes other threads and processes. The system lets go when the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        remove(path)
    with path.open("ab") as file:
        quiet_until = time.monotonic() + quiet_seconds
        while not native.try_lock(file):
            if waiting_for and time.monotonic() >= quiet_until:
                events.note(f"Waiting for {waiting_for}.")
                waiting_for = ""
            time.sleep(_LOCK_POLL_SECONDS)
        yield
