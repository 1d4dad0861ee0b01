"""Tells where a path ends in a message or a program's string, by what this machine has."""

import os
import re
from pathlib import Path

_MAY_END_A_PATH = re.compile(r"""[\s"'`’:;,()<>|%*\]]|\.(?!\S)|$""")


def existing_path_at_start(text: str) -> str:
    """The longest, or "" if there is none. Spaces and punctuation may be part of a name, or may follow it."""
    longest = ""
    for end in _MAY_END_A_PATH.finditer(text):
        path = text[: end.start()]
        if not os.path.lexists(Path(path).parent):
            break
        if os.path.lexists(path):
            longest = path
    return longest
