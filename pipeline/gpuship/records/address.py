"""Finds the credentials in an address, also where they hold characters that should have been percent-encoded."""

import re

_PORT = r"(:\d{1,5})?"
_ANY_HOST = re.compile(rf"(\[[^\]/]+\]|[\w.-]+){_PORT}")
_SURE_HOST = re.compile(rf"(\[[^\]/]+\]|localhost|\d+(\.\d+){{3}}|([\w-]+\.)+[a-z][\w-]*\.?){_PORT}", re.IGNORECASE)
_END_OF_HOST = re.compile(r"[/?#]")


def split_credentials(rest: str) -> tuple[str, str]:
    """Cuts what follows `scheme://` into the credentials, which may be empty, and all from the host on.

    An @ may also be part of a path, so the first reading with an unmistakable host wins.
    """
    if rest.startswith("/"):  # no host, as in file:///
        return "", rest
    readings = [("", rest)] + [(rest[:at], rest[at + 1 :]) for at, each in enumerate(rest) if each == "@"]
    for host in (_SURE_HOST, _ANY_HOST):
        for credentials, address in readings:
            if host.fullmatch(_END_OF_HOST.split(address)[0]):
                return credentials, address
    return readings[-1]
