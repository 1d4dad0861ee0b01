"""Downloads that resume, and that are checked against their digest."""

import http.client
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from gpuship import events
from gpuship.errors import DownloadError, NotFoundError, WrongDigestError
from gpuship.host.cache_use import note_use
from gpuship.host.files import BLOCK_SIZE, cache_home, locked, sha256_file

T = TypeVar("T")
ATTEMPTS = 5
_FIRST_PAUSE = 0.2
_TIMEOUT_SECONDS = 180
_PASSING_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_NO_SUCH_FILE = (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)  # S3 says the second to one who may not list
_HEADERS = {"User-Agent": "gpuship"}  # some CDNs refuse urllib's own


def cached_download(url: Callable[[], str], sha256: str, name: str, size: int | None = None) -> Path:
    """The file with this digest, from the user's cache. `url` is asked only if it is not there."""
    folder = cache_home() / "downloads" / sha256
    path = folder / name
    partial = folder / ".partial"

    def is_there() -> bool:
        return path.is_file() and sha256_file(path) == sha256

    note_use(folder / ".lock")
    if is_there():
        return path
    with locked(folder / ".lock", f"another download of {name}"):
        if is_there():  # from whoever held the lock before
            return path
        address = url()
        resumed = partial.exists()
        found = _fetch(address, partial, name, size)
        if found != sha256 and resumed:  # the damage may be in what was there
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

    return _retrying(url, read, bytes_kept=lambda: 0)


def _fetch(url: str, partial: Path, label: str, size: int | None) -> str:
    partial.touch()
    _retrying(url, lambda: _resume(url, partial, label, size), bytes_kept=lambda: partial.stat().st_size)
    return sha256_file(partial)


def _resume(url: str, partial: Path, label: str, size: int | None) -> None:
    """Fetches the rest of `partial`. It stops once it is past `size`, since the digest is then wrong anyway."""
    have = partial.stat().st_size
    response = _open_from(url, have)
    if response is None:
        return
    if response.status != HTTPStatus.PARTIAL_CONTENT:  # the server sends it all
        have = 0
    total = size
    if remaining := int(response.headers.get("Content-Length", 0)):
        total = have + remaining
    with response, partial.open("r+b") as file, events.progress(f"Fetching {label}", total) as advance:
        file.seek(have)
        file.truncate()
        advance(have)
        while size is None or file.tell() <= size:
            block = response.read(BLOCK_SIZE)
            if not block:
                _check_complete(response)
                break
            file.write(block)
            advance(len(block))


def _open_from(url: str, offset: int) -> http.client.HTTPResponse | None:
    """None where the file ends before the offset."""
    headers = {}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    try:
        return _open(url, headers)
    except urllib.error.HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return None
        raise


def _open(url: str, headers: dict[str, str]) -> http.client.HTTPResponse:
    request = urllib.request.Request(url, headers=_HEADERS | headers)
    response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
    return response


def _check_complete(response: http.client.HTTPResponse) -> None:
    # Reading by size reports a dropped connection as the end of the file.
    if getattr(response, "length", None):
        raise ConnectionError("the connection dropped")


def _retrying(url: str, attempt: Callable[[], T], bytes_kept: Callable[[], int]) -> T:
    """Gives up after ATTEMPTS failures in a row that got no further."""
    failures = 0
    furthest = bytes_kept()
    while True:
        try:
            return attempt()
        except urllib.error.HTTPError as error:
            _raise_if_final(url, error)
            cause: Exception = error
        except (ValueError, http.client.InvalidURL) as error:
            raise DownloadError(f"{url} is not an address: {error}.", "Check it.") from error
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, TimeoutError) as error:
            cause = error
        if bytes_kept() > furthest:
            furthest = bytes_kept()
            failures = 0
        failures += 1
        if failures == ATTEMPTS:
            raise DownloadError(f"Could not fetch {url}: {cause}.", "Check the network, then run this again.")
        time.sleep(_FIRST_PAUSE * 2 ** (failures - 1))


def _raise_if_final(url: str, error: urllib.error.HTTPError) -> None:
    if error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code in _PASSING_REFUSALS:
        return
    message = f"{url} answered {error.code} {error.reason}."
    if error.code in _NO_SUCH_FILE:
        raise NotFoundError(message, "Check the address.") from error
    raise DownloadError(message, "Check the address.") from error
