"""Downloads that resume, and that are checked against their digest."""

import io
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from gpuship import events
from gpuship.errors import DownloadError, NotFoundError, WrongDigestError
from gpuship.host import web, web_bodies
from gpuship.host.cache_use import note_use
from gpuship.host.files import BLOCK_SIZE, cache_home, locked, replacing, sha256_file
from gpuship.host.web_address import WebAddress, is_file_url, parse_web_address, path_in_file_url
from gpuship.host.web_failures import PassingError

T = TypeVar("T")
ATTEMPTS = 5
_FIRST_PAUSE = 0.2
_CORRUPT = "The file is corrupt or was replaced. Check the digest, or tell its publisher."


def cached_download(url: Callable[[], str | WebAddress], sha256: str, name: str, size: int | None = None) -> Path:
    """The file with this digest, from the user's cache. `url` is asked only if it is not there.

    An OSError is always the cache's, and never the network's.
    """
    folder = cache_home() / "downloads" / sha256
    path = folder / name

    def is_there() -> bool:
        return path.is_file() and sha256_file(path) == sha256

    note_use(folder / ".lock")
    if is_there():
        return path
    with locked(folder / ".lock", f"another download of {name}"):
        if is_there():  # from whoever held the lock before
            return path
        address = url()
        if isinstance(address, WebAddress):
            return download(address, sha256, path, size)
        if is_file_url(address):
            return _copy(Path(path_in_file_url(address)), sha256, path)
        return download(parse_web_address(address), sha256, path, size)


def download(address: WebAddress, sha256: str, path: Path, size: int | None) -> Path:
    """`path` needs a folder of its own, in which nobody else writes meanwhile."""
    transfer = _Transfer(address, sha256, path, size)
    found = transfer.run()
    came_unpacked = web_bodies.is_unpacked(path.name, transfer.start())
    if found != sha256 and (transfer.resumed or came_unpacked):  # a resumed one may join two forms of the file
        transfer.partial.unlink()
        transfer = _Transfer(address, sha256, path, size, asks_for_gzip=came_unpacked)
        found = transfer.run()
    if found != sha256:
        error = _why_wrong(transfer, found)
        transfer.partial.unlink()
        raise error
    return transfer.partial.replace(path)


def read_document(address: WebAddress, limit: int) -> bytes:
    """A small text that is not a web page, such as JSON."""
    data, encoding = _retrying(lambda: _read(address, limit), bytes_kept=lambda: 0)
    if encoding and len(data) <= limit:
        data = _decoded(address, data, encoding, limit)
    if len(data) > limit:
        raise DownloadError(f"{address} is larger than {limit} bytes.", "Check the address.")
    if web_bodies.is_page(data):
        raise DownloadError(f"{address} answered with a web page, not with that file.", web_bodies.PAGE_REMEDY)
    return data


def _copy(original: Path, sha256: str, path: Path) -> Path:
    if not os.access(original, os.R_OK) or not original.is_file():
        raise NotFoundError(f"{original} is not a file that can be read.", "Check the address.")
    with replacing(path) as copy:
        shutil.copyfile(original, copy)
        found = sha256_file(copy)
        if found != sha256:
            raise WrongDigestError(f"{original} has the SHA-256 {found}, not {sha256}.", _CORRUPT)
    return path


def _read(address: WebAddress, limit: int) -> tuple[bytes, str]:
    data = bytearray()
    with web.get(address, {"Cache-Control": "no-cache"}) as reply:
        while len(data) <= limit and (block := reply.read(BLOCK_SIZE)):
            data += block
        return bytes(data), reply.encoding


def _decoded(address: WebAddress, data: bytes, encoding: str, limit: int) -> bytes:
    try:
        if web_bodies.is_gzip(data):
            return b"".join(web_bodies.gunzipped(io.BytesIO(data), limit))
        data.decode()  # if it is text, only the label is wrong
    except ValueError:
        raise web_bodies.unreadable_encoding(address, encoding) from None
    return data


@dataclass
class _Transfer:
    """Brings a file into `partial`, over as many requests as it takes."""

    address: WebAddress
    sha256: str
    path: Path
    size: int | None
    asks_for_gzip: bool = False
    encoding: str = ""  # of the last reply
    resumed: bool = False

    @property
    def partial(self) -> Path:
        return self.path.with_name(".partial")

    def start(self) -> bytes:
        with self.partial.open("rb") as file:
            return file.read(web_bodies.START_SIZE)

    def run(self) -> str:
        """Gives the digest of what came. A .tar.gz is often only labelled as encoded, so the digest decides."""
        self.partial.touch()
        _retrying(self._fetch_the_rest, bytes_kept=lambda: self.partial.stat().st_size)
        found = sha256_file(self.partial)
        if found != self.sha256 and self.encoding in web_bodies.GZIP and self._gunzip_if_right():
            return self.sha256
        return found

    def is_too_long(self, length: int) -> bool:
        if self.size is None:
            return False
        if self.encoding:  # what is compressed already grows a little
            return length > self.size + self.size // 8 + BLOCK_SIZE
        return length > self.size

    def _fetch_the_rest(self) -> None:
        have = self.partial.stat().st_size
        with web.get(self.address, self._headers(have)) as reply:
            if reply.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                self.resumed = True
                return
            if reply.status != HTTPStatus.PARTIAL_CONTENT:  # the server sends it all
                have = 0
            self.resumed = have > 0
            self.encoding = reply.encoding
            self._write(reply, have)

    def _headers(self, offset: int) -> dict[str, str]:
        headers = {}
        if offset:
            headers["Range"] = f"bytes={offset}-"
        if self.asks_for_gzip:
            headers["Accept-Encoding"] = "gzip"
        return headers

    def _write(self, reply: web.Reply, offset: int) -> None:
        total = self.size
        if reply.remaining:
            total = offset + reply.remaining
        with self.partial.open("r+b") as file, events.progress(f"Fetching {self.path.name}", total) as advance:
            file.seek(offset)
            file.truncate()
            advance(offset)
            while not self.is_too_long(file.tell()) and (block := reply.read(BLOCK_SIZE)):
                file.write(block)
                advance(len(block))

    def _gunzip_if_right(self) -> bool:
        decoded = self.path.with_name(".decoded")
        try:
            with self.partial.open("rb") as source, decoded.open("wb") as file:
                file.writelines(web_bodies.gunzipped(source, self.size))
            if sha256_file(decoded) != self.sha256:
                return False
            decoded.replace(self.partial)
            return True
        except ValueError:
            return False
        finally:
            decoded.unlink(missing_ok=True)


def _why_wrong(transfer: _Transfer, found: str) -> DownloadError:
    address = transfer.address
    start = transfer.start()
    if web_bodies.is_unpacked(transfer.path.name, start):
        message = f"The server unpacks {address} on the way, so its SHA-256 cannot be checked."
        return DownloadError(message, "Ask the server's owner to store the file with no Content-Encoding.")
    if web_bodies.is_page(start):
        message = f"{address} answered with a web page, which does not have the SHA-256 {transfer.sha256}."
        return WrongDigestError(message, web_bodies.PAGE_REMEDY)
    if transfer.encoding in web_bodies.UNREADABLE:
        return web_bodies.unreadable_encoding(address, transfer.encoding)
    message = f"{address} has the SHA-256 {found}, not {transfer.sha256}."
    if transfer.is_too_long(transfer.partial.stat().st_size):
        message = f"{address} is longer than the {transfer.size} bytes with the SHA-256 {transfer.sha256}."
    return WrongDigestError(message, _CORRUPT)


def _retrying(attempt: Callable[[], T], bytes_kept: Callable[[], int]) -> T:
    """Gives up after ATTEMPTS failures in a row that got no further."""
    failures = 0
    furthest = bytes_kept()
    while True:
        try:
            return attempt()
        except PassingError:
            if bytes_kept() > furthest:
                furthest = bytes_kept()
                failures = 0
            failures += 1
            if failures == ATTEMPTS:
                raise
        time.sleep(_FIRST_PAUSE * 2 ** (failures - 1))
