"""Finds the credentials in an address, also where they hold characters that should have been percent-encoded."""

import re
from typing import NamedTuple

_PORT = r"(?::\d{1,5})?"
_NEVER_A_USER = r"\[[0-9a-f.]*:[^\]/]*\]|localhost|\d+(?:\.\d+){3}"
SURE_HOST = rf"(?:{_NEVER_A_USER}|(?:[\w-]+\.)+[a-z][a-z0-9-]*\.?){_PORT}"
_NAMED_HOST = rf"{SURE_HOST}|(?=[\w.-]*[a-z])[\w.-]+{_PORT}"
_ANY_HOST = rf"{SURE_HOST}|[\w.-]+{_PORT}"


class Reading(NamedTuple):
    credentials: str  # empty if there are none
    from_host_on: str

    def has_host(self, pattern: str) -> bool:
        return bool(re.match(rf"(?:{pattern})(?:[/?#]|[.,:;)'\"`]*$)", self.from_host_on, re.IGNORECASE))


def readings(rest: str) -> list[Reading]:
    """The ways to cut what follows `scheme://`, the one with the longest credentials last.

    There can be several, since an @ may be part of a path, and a / part of a password.
    """
    plain = Reading("", rest)
    if rest.startswith("/") or plain.has_host(rf"(?:{_NEVER_A_USER}){_PORT}"):  # the first is as in file:///
        return [plain]
    cuts = [plain, *(Reading(rest[: at.start()], rest[at.end() :]) for at in re.finditer("@", rest))]
    possible = [cut for cut in cuts if cut.has_host(_ANY_HOST)]
    if not possible:
        return cuts[-1:]
    first, *later = possible
    return [first, *(each for each in later if _rivals(each, first))]


def _rivals(later: Reading, first: Reading) -> bool:
    has_password = ":" in later.credentials.partition("/")[0]
    if later.has_host(SURE_HOST):
        return has_password or not first.has_host(SURE_HOST)
    is_scope = later.credentials.endswith("/")  # as in /@name/
    return has_password and not is_scope and later.has_host(_NAMED_HOST)
