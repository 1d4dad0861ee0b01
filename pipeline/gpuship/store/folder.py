"""A store in a folder, which any web server can serve."""

import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gpuship.errors import StoreAccessError
from gpuship.host.digests import walk
from gpuship.host.files import locked, sha256_file
from gpuship.store.base import Expected, Stat, Store, Stored, Unconditional, Upload

_UNFINISHED = ".unfinished"
_SMALL = 1 << 20


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.location, self._root = str(root), root
        if root.exists() and not root.is_dir():
            raise StoreAccessError(f"The store {root} is not a folder.", "Give a folder, or s3://bucket/prefix.")

    def read(self, key: str) -> Stored | None:
        try:
            with (self._root / key).open("rb") as file:
                return Stored(file.read(), _tag(os.fstat(file.fileno())))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def stat(self, key: str) -> Stat | None:
        try:
            status = (self._root / key).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Stat(status.st_size, _tag(status))

    def sha256(self, key: str) -> str | None:
        return sha256_file(self._root / key) if self.stat(key) else None

    def put(self, key: str, content: bytes | Upload, expected: Expected) -> bool:
        path = self._root / key
        temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{_UNFINISHED}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            _write(temporary, content)
            with locked(self._root / ".lock"):
                found = self.stat(key)
                if expected is not Unconditional.ANY and expected != (found and found.tag):
                    return False
                if found:
                    # File systems reuse inode numbers and have coarse clocks, and the tag must change.
                    later = max(path.stat().st_mtime_ns + 1000, temporary.stat().st_mtime_ns)
                    os.utime(temporary, ns=(later, later))
                temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        return True

    def delete(self, key: str) -> None:
        (self._root / key).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in Path(key).parents[:-1]:
                (self._root / folder).rmdir()

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        for name, _ in walk(self._root / prefix):
            if not name.endswith(_UNFINISHED) and (found := self.stat(prefix + name)):
                yield prefix + name, found.size

    def check_writes(self, scratch_key: str) -> None:
        """Its lock makes every write conditional."""

    def discard_unfinished(self, prefix: str) -> None:
        # The top folder is left alone: those who wait for the lease write there.
        for name, _ in list(walk(self._root / prefix)):
            if name.endswith(_UNFINISHED) and "/" in name:
                self.delete(prefix + name)


def _write(path: Path, content: bytes | Upload) -> None:
    with path.open("wb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            with content.path.open("rb") as source:
                while block := source.read(_SMALL):
                    content.advance(file.write(block))
        file.flush()
        os.fsync(file.fileno())


def _tag(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_size}"
