"""The globs of a part's `files` and `ship`."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wcmatch.glob import WcMatcher

_ONE_CHOICE = re.compile(r"\{([^{},]*)\}")
_STARS_WITHIN_A_NAME = re.compile(r"(?<=[^/{,])\*\*|\*\*(?=[^/},])")


def glob_pattern(glob: str) -> "WcMatcher[str]":
    """`*` stays within a folder, `**` crosses folders, and {a,b} gives choices. A plain folder matches all in it."""
    from wcmatch import glob as wcglob

    # wcmatch follows the shell, where a backslash escapes, {a} keeps its braces, and lib** stays within a folder.
    pattern = glob.removeprefix("./").replace("\\", "\\\\")
    pattern = _ONE_CHOICE.sub(r"\1", pattern)
    pattern = _STARS_WITHIN_A_NAME.sub("{*,*/**/*}", pattern)
    patterns = [pattern]
    if "*" not in glob and "?" not in glob:
        patterns.append(f"{pattern}/**")
    return wcglob.compile(patterns, flags=wcglob.GLOBSTAR | wcglob.BRACE | wcglob.DOTGLOB | wcglob.FORCEUNIX)
