"""The proxy that the machine's settings name for an address."""

import urllib.parse
import urllib.request
from dataclasses import replace

from gpuship.errors import DownloadError
from gpuship.host.web_address import WebAddress, split_url


def proxy_for(address: WebAddress) -> WebAddress | None:
    """urllib would read the variable itself, and quote it, password and all, where it cannot."""
    setting = urllib.request.getproxies().get(address.scheme, "").strip()
    if not setting or urllib.request.proxy_bypass(address.host):
        return None
    scheme, separator, rest = setting.partition("://")
    if not separator:
        scheme, rest = "http", setting
    credentials, _, host = rest.rpartition("@")
    proxy = split_url(f"{scheme}://{host}")
    if proxy is None:
        raise DownloadError(
            f"The variable {variable_for(address)} is not the address of an HTTP proxy.",
            "Write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT.",
        )
    return replace(proxy, credentials=credentials)


def variable_for(address: WebAddress) -> str:
    return f"{address.scheme}_proxy"


def proxy_handler(address: WebAddress, proxy: WebAddress | None) -> urllib.request.ProxyHandler:
    if proxy is None:
        return urllib.request.ProxyHandler({})
    url = proxy.server
    if proxy.credentials:
        login = ":".join(urllib.parse.quote(part, safe="") for part in proxy.login)
        url = f"{proxy.scheme}://{login}@{proxy.host}"
    return urllib.request.ProxyHandler({address.scheme: url})
