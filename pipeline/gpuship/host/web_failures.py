"""Why a request failed, and whether it is worth another try. Nothing that a server wrote is quoted."""

import http.client
import os
import re
import urllib.error
from dataclasses import dataclass
from http import HTTPStatus

from gpuship.errors import DownloadError, ForbiddenError, NotFoundError
from gpuship.host.proxies import variable_for
from gpuship.host.web_address import WebAddress

_PASSING_REFUSALS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_REFUSED_TUNNEL = re.compile(r"Tunnel connection failed: (\d+)")  # http.client gives the status in no other way

# OpenSSL's numbers and names.
_OUT_OF_DATE = (9, 10)
_FOR_ANOTHER_HOST = (62, 64)
_NOT_TLS = ("WRONG_VERSION_NUMBER", "UNKNOWN_PROTOCOL", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


class PassingError(DownloadError):
    """Another try may succeed."""


@dataclass(frozen=True)
class Hop:
    """One request on the way to `asked`."""

    asked: WebAddress
    address: WebAddress
    proxy: WebAddress | None

    def __str__(self) -> str:
        text = str(self.asked)
        if self.is_elsewhere:
            text += f" (redirected to {self.address.server})"  # the rest of such an address may be a token
        if self.proxy:
            text += f" (through the proxy {self.proxy.server})"
        return text

    @property
    def is_elsewhere(self) -> bool:
        return self.address.origin != self.asked.origin


def of_status(hop: Hop, status: int) -> DownloadError:
    message = f"{hop} answered {_status_text(status)}"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING_REFUSALS:
        return PassingError(f"{message}.", "The server is busy or broken. Run this again later.")
    if status == HTTPStatus.UNAUTHORIZED:
        return DownloadError(f"{message}.", _login_remedy(hop))
    if status == HTTPStatus.FORBIDDEN:
        return ForbiddenError(f"{message}: access is refused, or there is no such file.", _login_remedy(hop))
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        return _refused_by_proxy(hop, status)
    if status == HTTPStatus.NOT_FOUND:
        return NotFoundError(f"{message}.", "Check the address.")
    return DownloadError(f"{message}.", "Check the address.")


def of_exception(hop: Hop, error: Exception) -> DownloadError:
    cause: object = error
    if isinstance(error, urllib.error.URLError):
        cause = error.reason
    # By attribute, since a Python that was built without `ssl` still installs over http.
    if code := getattr(cause, "verify_code", None):
        return _bad_certificate(hop, code, getattr(cause, "verify_message", ""))
    if getattr(cause, "reason", None) in _NOT_TLS:
        return DownloadError(f"The server of {hop} does not speak https on that port.", "Check the scheme and port.")
    if tunnel := _REFUSED_TUNNEL.match(str(cause)):
        return _refused_by_proxy(hop, int(tunnel[1]))
    if isinstance(cause, ValueError | http.client.InvalidURL):
        return DownloadError(f"{hop} is not a valid address.", "Check it.")
    if isinstance(cause, http.client.IncompleteRead | http.client.RemoteDisconnected):
        cause = "the connection dropped"
    elif isinstance(cause, http.client.HTTPException):
        cause = "the reply is not HTTP"
    return PassingError(f"Could not fetch {hop}: {cause}.", "Check the network, then run this again.")


def _status_text(status: int) -> str:
    return f"{status} {http.client.responses.get(status, '')}".strip()


def _login_remedy(hop: Hop) -> str:
    if hop.is_elsewhere and hop.asked.credentials:
        return f"Credentials do not follow a redirect. If they are for {hop.address.server}, give its address."
    if hop.asked.credentials or hop.asked.query:
        return "Check the address, and that its credentials are right and may read this file."
    return f"Check the address. If it needs a login, write it as {hop.asked.scheme}://USER:PASSWORD@HOST/PATH."


def _refused_by_proxy(hop: Hop, status: int) -> DownloadError:
    message = f"Could not fetch {hop}: the proxy answered {_status_text(status)}."
    variable = variable_for(hop.address)
    if status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        return DownloadError(message, f"Give the right login in {variable}, as http://USER:PASSWORD@HOST:PORT.")
    remedy = f"Check the address, and {variable} and no_proxy."
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return PassingError(message, remedy)
    return DownloadError(message, remedy)


def _bad_certificate(hop: Hop, code: int, reason: str) -> DownloadError:
    message = f"The certificate of {hop} is not trusted: {reason.rstrip('.')}."
    if code in _OUT_OF_DATE:
        return DownloadError(message, "Check this machine's clock. If it is right, tell the server's owner.")
    if code in _FOR_ANOTHER_HOST:
        return DownloadError(message, "Use the host name that the certificate is for, or tell the server's owner.")
    chosen = os.environ.get("SSL_CERT_FILE")
    if chosen and not os.access(chosen, os.R_OK):
        return DownloadError(message, f"SSL_CERT_FILE names {chosen}, which cannot be read. Correct it.")
    if chosen:
        remedy = f"SSL_CERT_FILE names {chosen}, which has no certificate that fits. Add the server's CA to it, as PEM."
        return DownloadError(message, remedy)
    return DownloadError(message, "If a private CA signed it, set SSL_CERT_FILE to a PEM file with that CA in it.")
