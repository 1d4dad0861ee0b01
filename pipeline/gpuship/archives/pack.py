"""Writes .tar.gz and .zip files whose bytes depend only on the files in them. It uses every core."""

import os
import shutil
import stat
import struct
import tarfile
import zipfile
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, cast

from zlib_ng import zlib_ng

_BLOCK = 1 << 20
_WINDOW = 1 << 15
_LEVEL = 6
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # no name, no time
_TIME = 315532800  # 1980, the earliest that a zip can hold


def extension(os_name: str) -> str:
    return ".zip" if os_name == "windows" else ".tar.gz"


def listing(folder: Path) -> dict[str, Path]:
    """The files and links under a folder, by their path in an archive."""
    found = (path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix(): path for path in found}


def pack(files: Mapping[str, Path], archive: Path, kind: str, threads: int | None = None) -> None:
    """`kind` is an `extension`. A zip holds the files that links lead to, since Explorer drops links."""
    threads = threads or os.cpu_count() or 1
    with ThreadPoolExecutor(threads) as pool, archive.open("wb") as output:
        write = _write_zip if kind == ".zip" else _write_tar
        write(dict(sorted(files.items())), output, pool, threads)


class _Deflater:
    """zlib's compressor interface over fixed blocks, so that the thread count does not show in the bytes."""

    def __init__(self, pool: ThreadPoolExecutor, threads: int) -> None:
        self._pool, self._limit = pool, 2 * threads
        self._pending: deque[Future[bytes]] = deque()
        self._buffer, self._window = bytearray(), b""

    def compress(self, data: bytes) -> bytes:
        self._buffer += data
        while len(self._buffer) >= _BLOCK:
            self._submit(zlib_ng.Z_SYNC_FLUSH)
        return self._collect(self._limit)

    def flush(self) -> bytes:
        self._submit(zlib_ng.Z_FINISH)
        return self._collect(0)

    def _submit(self, ending: int) -> None:
        block = bytes(memoryview(self._buffer)[:_BLOCK])
        del self._buffer[:_BLOCK]
        self._pending.append(self._pool.submit(_deflate, block, self._window, ending))
        self._window = block[-_WINDOW:]

    def _collect(self, keep: int) -> bytes:
        return b"".join(self._pending.popleft().result() for _ in range(len(self._pending) - keep))


def _deflate(block: bytes, window: bytes, ending: int) -> bytes:
    compressor = zlib_ng.compressobj(_LEVEL, wbits=-15, zdict=window)
    return compressor.compress(block) + compressor.flush(ending)


class _GzipStream:
    def __init__(self, output: IO[bytes], deflater: _Deflater) -> None:
        self._output, self._deflater = output, deflater
        self._crc = self._size = 0
        output.write(_GZIP_HEADER)

    def write(self, data: bytes) -> None:
        self._crc, self._size = zlib_ng.crc32(data, self._crc), self._size + len(data)
        self._output.write(self._deflater.compress(data))

    def tell(self) -> int:
        return self._size

    def finish(self) -> None:
        self._output.write(self._deflater.flush() + struct.pack("<II", self._crc, self._size & 0xFFFFFFFF))


def _write_tar(files: Mapping[str, Path], output: IO[bytes], pool: ThreadPoolExecutor, threads: int) -> None:
    stream = _GzipStream(output, _Deflater(pool, threads))
    with tarfile.TarFile(fileobj=cast(Any, stream), mode="w", format=tarfile.GNU_FORMAT, copybufsize=_BLOCK) as tar:
        for name, path in files.items():
            info = tarfile.TarInfo(name)
            info.mtime = _TIME
            if path.is_symlink():
                info.type, info.linkname, info.mode = tarfile.SYMTYPE, str(path.readlink()), 0o777
                tar.addfile(info)
                continue
            status = path.stat()
            info.size, info.mode = status.st_size, 0o755 if status.st_mode & stat.S_IXUSR else 0o644
            with path.open("rb") as content:
                tar.addfile(info, content)
    stream.finish()


def _write_zip(files: Mapping[str, Path], output: IO[bytes], pool: ThreadPoolExecutor, threads: int) -> None:
    with zipfile.ZipFile(output, "w") as opened:
        for name, path in files.items():
            info = zipfile.ZipInfo(name)
            mode = 0o755 if name.lower().endswith((".exe", ".dll")) else 0o644
            info.create_system, info.external_attr = 3, (stat.S_IFREG | mode) << 16
            info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, path.stat().st_size
            with path.open("rb") as content, opened.open(info, "w") as member:
                cast(Any, member)._compressor = _Deflater(pool, threads)  # zipfile has no public way to choose one
                shutil.copyfileobj(content, member, _BLOCK)
