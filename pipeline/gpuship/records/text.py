"""Rules for the text that users write: names, versions and placeholders."""

import re
from collections.abc import Mapping

from gpuship.errors import InputError

_SEGMENT = re.compile(r"[A-Za-z0-9_]([A-Za-z0-9._+-]{0,98}[A-Za-z0-9_+-])?")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_USED_BY_THE_STORE = ("packs", "channels", "install.pyz")
_PLACEHOLDER = re.compile(r"\{([\w.+-]+)\}")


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
