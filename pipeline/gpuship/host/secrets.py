"""Keys, which the config names and never holds."""

import os
from pathlib import Path

from gpuship.errors import ConfigError


def read_secret(name: str, root: Path) -> bytes:
    """From the variable of this name, else from the file."""
    if value := os.environ.get(name):
        return value.encode()
    try:
        return (root / Path(name).expanduser()).read_bytes()
    except OSError as error:
        raise ConfigError(
            f"The signing key {name} is neither a variable that is set nor a file that can be read.",
            "Set the variable, or correct `sign` in the config.",
        ) from error


def is_pull_request() -> bool:
    """Its code is not trusted with keys, or with writing where a release will read."""
    return os.environ.get("GITHUB_EVENT_NAME", "").startswith(("pull_request", "merge_group"))
