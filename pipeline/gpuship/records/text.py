"""Rules for the text that users write: names, versions and placeholders."""

import re
from collections.abc import Mapping

from gpuship.errors import InputError
from gpuship.records.address import split_credentials

_SEGMENT = re.compile(r"[A-Za-z0-9_]([A-Za-z0-9._+-]{0,98}[A-Za-z0-9_+-])?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_USED_BY_THE_STORE = ("packs", "channels", "install.pyz")
_PLACEHOLDER = re.compile(r"\{([\w.+-]+)\}")

_SCHEME = r"file://|[a-z][a-z0-9+.-]{0,20}:[/\\]{2,}|(?:ht+ps?|ftps?|s3)[:;]?[/\\]+"  # the second kind is mistyped
_WORD = r"(?:(?![,;=|](?:[a-z0-9+.-]+://))\S)*"  # up to a space, or to the next address of a list
_PASSWORD_WITH_SPACES = r"[^\s/:@]+:(?!\d+(?:[/\s]|[.,:;)'\"]+(?:\s|$)))[^\s@]* (?:(?!://)[^\n@])*@"
_ADDRESS = re.compile(rf"(?<![a-z0-9])({_SCHEME})((?:{_PASSWORD_WITH_SPACES})?{_WORD})", re.IGNORECASE)
_LOGIN_WITH_NO_SCHEME = re.compile(
    r"""(?<![^\s'"`=(])(?:
        (?![a-z]:[/\\])[\w.%+@][\w.%+@-]*:(?![/\\]{2})\S*@(?!sha\d+:)(?=[\w\[])  # no drive, and no image's digest
        | \w[\w%+-]*@(?=(?:(?:[\w-]+\.)+[a-z]\w*|localhost|\d+(?:\.\d+){3})(?::\d+)?/)  # a token, and no email
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_QUERY = re.compile(r"""\?\S*[^\s.,:;)'"`]""")


def check_segment(what: str, text: str) -> str:
    """Refuses a name that is not safe as one folder name and as one piece of a store's key."""
    if not _SEGMENT.fullmatch(text) or ".." in text or _WINDOWS_DEVICE.fullmatch(text):
        raise InputError(
            f"The {what} {text!r} cannot be used as a folder name.",
            "Use up to 100 letters, digits and . _ + -, and start with a letter or digit.",
        )
    return text


def check_version(version: str) -> str:
    if version.lower() in _USED_BY_THE_STORE:
        raise InputError(f"{version!r} is a name that the store uses, not a version.", "Choose another version.")
    return check_segment("version", version)


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replaces the {placeholders} named in `values`, and leaves other braces alone."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def placeholders(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


def human_size(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    if size >= 1000:
        return f"{size / 1e3:.0f} kB"
    return f"{size} B"


def without_credentials(text: str) -> str:
    """Takes the user, password or token out of every address in a text, and hides its query, which may hold one."""
    text = _ADDRESS.sub(lambda found: found[1] + _from_the_host_on(found[2]), text)
    return _LOGIN_WITH_NO_SCHEME.sub("", text)


def _from_the_host_on(rest: str) -> str:
    credentials, address = split_credentials(rest)
    if credentials or re.match(r"[^/]*:[^@]*[^/@]@[^/]*[a-z]", address, re.IGNORECASE):
        # What reads as a port or a host may be a piece of a password, so in doubt too much goes.
        address = re.sub(r"^[^?]*[^/?]@", "", address)
    return _QUERY.sub("?...", address)
