"""One GET with its redirects. Every failure is a DownloadError that holds no credentials, nor does its chain."""

import http.client
import string
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, TypeVar

from gpuship.errors import DownloadError
from gpuship.host import web_failures
from gpuship.host.proxies import proxy_for, proxy_handler
from gpuship.host.web_address import WebAddress, split_url
from gpuship.host.web_failures import Hop

T = TypeVar("T")
_TIMEOUT_SECONDS = 180
_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"User-Agent": "gpuship"}  # some CDNs refuse urllib's own


@dataclass(frozen=True)
class Reply:
    _hop: Hop
    _response: http.client.HTTPResponse

    @property
    def status(self) -> int:
        return self._response.status

    @property
    def remaining(self) -> int | None:
        """How many bytes are still to come, if the server said so."""
        return self._response.length

    @property
    def encoding(self) -> str:
        """Empty if the server names none."""
        return self._response.headers.get("Content-Encoding", "").strip().lower().removeprefix("identity")

    def read(self, most: int) -> bytes:
        """Empty only at the true end."""
        block = _guarded(self._hop, lambda: self._response.read(most))
        if not block and self.remaining:  # reading by size reports a dropped connection as the end
            raise web_failures.of_exception(self._hop, http.client.IncompleteRead(b""))
        return block


class _EveryStatus(urllib.request.HTTPErrorProcessor):
    """Keeps urllib from following redirects: it takes every header along, and also goes to ftp."""

    def http_response(self, request: urllib.request.Request, response: Any) -> Any:
        return response

    https_response = http_response


@contextmanager
def get(asked: WebAddress, headers: Mapping[str, str]) -> Iterator[Reply]:
    """Gives a success, or the answer that a range starts past the end."""
    address = asked
    for _ in range(_MOST_REDIRECTS + 1):
        hop = Hop(asked, address, proxy_for(address))
        with _send(hop, headers) as response:
            if response.status in _REDIRECTS and "Location" in response.headers:
                address = _redirected(hop, response.headers["Location"])
                continue
            is_past_the_end = response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and "Range" in headers
            if response.status >= HTTPStatus.MULTIPLE_CHOICES and not is_past_the_end:
                raise web_failures.of_status(hop, response.status)
            yield Reply(hop, response)
            return
    remedy = "It may lead to a login page. Check the address, or tell the server's owner."
    raise DownloadError(f"{asked} redirects more than {_MOST_REDIRECTS} times.", remedy)


def _send(hop: Hop, headers: Mapping[str, str]) -> http.client.HTTPResponse:
    request = urllib.request.Request(hop.address.url, headers={**_HEADERS, **headers})
    if hop.address.credentials:
        request.add_unredirected_header("Authorization", hop.address.authorization)
    opener = urllib.request.build_opener(_EveryStatus, proxy_handler(hop.address, hop.proxy))
    response: http.client.HTTPResponse = _guarded(hop, lambda: opener.open(request, timeout=_TIMEOUT_SECONDS))
    return response


def _guarded(hop: Hop, action: Callable[[], T]) -> T:
    try:
        return action()
    except (OSError, ValueError, http.client.HTTPException) as error:
        failure = web_failures.of_exception(hop, error)
    raise failure  # out here it has no `__context__`, whose text may quote the request


def _redirected(hop: Hop, location: str) -> WebAddress:
    target = _resolve(hop.address, location)
    if target is None:
        raise DownloadError(f"{hop} redirects to what is not an http or https address.", "Tell the server's owner.")
    if hop.address.scheme == "https" and target.scheme == "http":
        message = f"{hop} redirects from https to {target.server}, which is not encrypted."
        raise DownloadError(message, "Tell the server's owner.")
    if target.origin == hop.asked.origin and not target.credentials:
        return replace(target, credentials=hop.asked.credentials)
    return target


def _resolve(base: WebAddress, location: str) -> WebAddress | None:
    # http.client reads a header's bytes as Latin-1.
    quoted = urllib.parse.quote(location.strip(), safe=string.punctuation, encoding="latin-1")
    try:
        return split_url(urllib.parse.urljoin(base.url, quoted))
    except ValueError:
        return None
