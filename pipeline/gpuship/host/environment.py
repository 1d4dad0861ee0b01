"""The little of this process's environment that a child may see."""

import os
import sys
from collections.abc import Iterable

_WINDOWS = ("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROGRAMDATA", "PROCESSOR_ARCHITECTURE")
_USER = ("HOME", "USER", "TMPDIR", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROGRAMFILES(X86)")
_NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GOPROXY")


def inherited(names: Iterable[str]) -> dict[str, str]:
    wanted = {name.upper() for name in names}
    return {name: value for name, value in os.environ.items() if name.upper() in wanted}


def for_tests() -> dict[str, str]:
    if sys.platform == "win32":
        root = os.environ["SYSTEMROOT"]
        return inherited(_WINDOWS) | {"PATH": rf"{root}\System32;{root}"}
    return {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}


def for_builds() -> dict[str, str]:
    return inherited((*_WINDOWS, *_USER, *_NETWORK, "PATH")) | {"LC_ALL": "C.UTF-8", "TZ": "UTC"}
