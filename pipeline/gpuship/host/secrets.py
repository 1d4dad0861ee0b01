"""Keys, which the config names and never holds, and how they are kept out of messages."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gpuship.errors import ConfigError
from gpuship.records.text import without_credentials

HIDDEN = "***"
_SECRET_VARIABLE = re.compile(r"SECRET|TOKEN|PASSWORD|PASSPHRASE|ACCESS_KEY|API_KEY", re.IGNORECASE)
_SHORTEST_SECRET = 6  # a shorter value of such a variable is a switch
# A minisign key, or the start of a PEM or PKCS#12 key in base64.
_KEY_MATERIAL = re.compile(r"RW[Q-T][A-Za-z0-9+/]{50,}=*|MI[G-I][A-Za-z0-9+/]{60,}=*")


def read_secret(name: str, root: Path, setting: str) -> bytes:
    """From the variable of this name, else from the file. An error names only `setting`: `name` may be the secret."""
    if value := os.environ.get(name):
        return os.fsencode(value)
    try:
        return (root / Path(name).expanduser()).read_bytes()
    except (OSError, RuntimeError):  # the second for ~ and no such user
        raise ConfigError(
            f"`{setting}` names neither a variable that is set nor a file that can be read.",
            "Set the variable, or correct the name. It is not shown, in case it is the secret itself.",
        ) from None


def holds_key(text: str) -> bool:
    return _KEY_MATERIAL.match(text.strip().rpartition(" ")[2]) is not None


def without_keys(text: str) -> str:
    """For text that quotes what a user typed."""
    return _KEY_MATERIAL.sub(HIDDEN, without_credentials(text))


def without_secrets(text: str, known: Iterable[str] = ()) -> str:
    """For what another program or library said, which may quote the environment or any of `known`."""
    for secret in sorted({*known, *_in_the_environment()} - {""}, key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", HIDDEN, text)
    return without_keys(text)


def is_pull_request() -> bool:
    """Its code is not trusted with keys, or with writing where a release will read."""
    return os.environ.get("GITHUB_EVENT_NAME", "").startswith(("pull_request", "merge_group"))


def _in_the_environment() -> list[str]:
    """Word by word, since a value with a line end in it is quoted in another form."""
    values = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
    return [word for value in values for word in value.split() if len(word) >= _SHORTEST_SECRET]
