"""Downloads that resume, and that are checked against their digest."""

import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gpuship import events
from gpuship.errors import DownloadError, NotFoundError, WrongDigestError
from gpuship.host.files import cache_home, locked, sha256_file

T = TypeVar("T")
ATTEMPTS = 5
_FIRST_PAUSE = 0.2
_HEADERS = {"User-Agent": "gpuship"}  # some CDNs refuse urllib's own


def cached_download(url: Callable[[], str], sha256: str, name: str, size: int | None = None) -> Path:
    """The file with this digest, from the user's cache. `url` is asked only if it is not there."""
    folder = cache_home() / "downloads" / sha256
    path, partial = folder / name, folder / ".partial"
    with locked(folder / ".lock", f"another download of {name}"):
        if path.exists() and sha256_file(path) == sha256:
            return path
        address = url()
        resumed = partial.exists()
        found = _fetch(address, partial, name, size)
        if found != sha256 and resumed:
            partial.unlink()
            found = _fetch(address, partial, name, size)
        if found != sha256:
            partial.unlink()
            raise WrongDigestError(
                f"{address} has the SHA-256 {found}, not {sha256}.",
                "The file is corrupt or was replaced. Check the digest, or tell its publisher.",
            )
        return partial.replace(path)


def read_url(url: str, limit: int) -> bytes:
    def read() -> bytes:
        with _open(url, {"Cache-Control": "no-cache"}) as response:
            data = response.read(limit + 1)
            if len(data) > limit:
                raise DownloadError(f"{url} is larger than {limit} bytes.", "Check the address.")
            _check_complete(response)
            return data

    return _retrying(url, read, lambda: 0)


def _fetch(url: str, partial: Path, label: str, size: int | None) -> str:
    partial.touch()
    _retrying(url, lambda: _resume(url, partial, label, size), lambda: partial.stat().st_size)
    return sha256_file(partial)


def _resume(url: str, partial: Path, label: str, size: int | None) -> None:
    have = partial.stat().st_size
    try:
        response = _open(url, {"Range": f"bytes={have}-"} if have else {})
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        raise
    have = have if response.status == http.HTTPStatus.PARTIAL_CONTENT else 0
    length = int(response.headers.get("Content-Length", 0))
    total = have + length if length else size
    with response, partial.open("ab" if have else "wb") as file, events.progress(f"Fetching {label}", total) as advance:
        advance(have)
        while (size is None or file.tell() <= size) and (block := response.read(1 << 20)):
            file.write(block)
            advance(len(block))
        if size is None or file.tell() <= size:
            _check_complete(response)


def _open(url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
    request = urllib.request.Request(url, headers=_HEADERS | headers)
    response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=180)
    return response


def _check_complete(response: http.client.HTTPResponse) -> None:
    # Reading by size reports a dropped connection as the end of the file.
    if getattr(response, "length", None):
        raise ConnectionError("the connection dropped")


def _retrying(url: str, attempt: Callable[[], T], reached: Callable[[], int]) -> T:
    """Gives up after ATTEMPTS failures in a row that got no further."""
    failures, furthest = 0, reached()
    while True:
        try:
            return attempt()
        except urllib.error.HTTPError as error:
            if error.code < 500 and error.code not in (408, 429):
                kind = NotFoundError if error.code in (403, 404) else DownloadError
                raise kind(f"{url} answered {error.code} {error.reason}.", "Check the address.") from error
            cause: Exception = error
        except (ValueError, http.client.InvalidURL) as error:
            raise DownloadError(f"{url} is not an address: {error}.", "Check it.") from error
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            cause = error
        failures, furthest = (1, reached()) if reached() > furthest else (failures + 1, furthest)
        if failures == ATTEMPTS:
            raise DownloadError(f"Could not fetch {url}: {cause}.", "Check the network, then run this again.")
        time.sleep(_FIRST_PAUSE * 2 ** (failures - 1))
