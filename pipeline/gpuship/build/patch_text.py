"""Reads a patch as it was saved, and fits its names and line endings to the files that it is for."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

_NO_FILE = "/dev/null"
_HEADER = re.compile(rb"^--- ([^\t\n]+)(.*)\n\+\+\+ ([^\t\n]+)(.*)\n(?=@@ -\d)", re.MULTILINE)
# A rename, a new mode or a binary file has only this line.
_GIT_HEADER = re.compile(rb'^diff --git ("[^"\n]+"|.+?) ("[^"\n]+"|\w/.+|\S+)$', re.MULTILINE)
_CRLF_IN_A_HEADER = re.compile(rb"^(diff --git |@@ -\d[\d ,+]* @@).*\r$", re.MULTILINE)
_HUNK = re.compile(rb"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")


@dataclass(frozen=True)
class Change:
    """A file's two names, as the patch writes them."""

    old: str
    new: str

    def names(self, level: int) -> list[str]:
        """Without their first `level` folders, as for `patch -p`."""
        names = []
        for written in (self.new, self.old):
            steps = re.split("/+", written)[level:]
            if written != _NO_FILE and steps and steps[0] and ".." not in steps:
                names.append("/".join(step for step in steps if step != "."))
        return names

    @property
    def depth(self) -> int:
        return max(self.old.count("/"), self.new.count("/"))


def decoded(saved: bytes) -> bytes:
    """Undoes what an editor, a checkout on Windows or PowerShell's `>` did to the whole file."""
    text = saved.removeprefix(codecs.BOM_UTF8)
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = saved.decode("utf-16", "replace").encode()
    if _CRLF_IN_A_HEADER.search(text):
        text = text.replace(b"\r\n", b"\n")
    return text.removesuffix(b"\n") + b"\n"


def changes_in(text: bytes) -> list[Change]:
    pairs = [found.group(1, 3) for found in _HEADER.finditer(text)] + _GIT_HEADER.findall(text)
    return [Change(_name(old), _name(new)) for old, new in pairs]


def level_of(text: bytes, folder: Path) -> int:
    """How many leading folders of the names to drop: the fewest with which most of its files are found."""
    changes = changes_in(text)
    created = {change.new for change in changes if change.old == _NO_FILE}
    edited = [change for change in changes if change.new not in created]
    level = _level_by_names(changes)
    most_found = 0
    for candidate in range(level if _GIT_HEADER.search(text) else 0, max(each.depth for each in changes) + 1):
        found = sum(_existing(change, candidate, folder) is not None for change in edited)
        if found > most_found:
            level, most_found = candidate, found
    return level


def has_context(text: bytes) -> bool:
    """Not so for `diff -U0`."""
    return any(line.startswith(b" ") for _, body in _sections(text) for line, in_hunk in _lines(body) if in_hunk)


def with_existing_names(text: bytes, level: int, folder: Path) -> bytes:
    """`diff -u a.c fixed.c` is for whichever of the two is there. git would look for the second."""
    if _GIT_HEADER.search(text):
        return text

    def one_name(header: re.Match[bytes]) -> bytes:
        change = Change(_name(header[1]), _name(header[3]))
        name = _existing(change, level, folder)
        if name is None or _NO_FILE in (change.old, change.new):
            return header[0]
        written = b"a/" * level + os.fsencode(name)
        return b"--- %s%s\n+++ %s%s\n" % (written, header[2], written, header[4])

    return _HEADER.sub(one_name, text)


def with_line_endings_of_files(text: bytes, level: int, folder: Path) -> bytes:
    pieces = []
    for header, body in _sections(text):
        pieces.append(header)
        names = [_existing(change, level, folder) for change in changes_in(header + body[:20])]
        if names and names[0]:
            pieces += _fitted(body, _ending_in((folder / names[0]).read_bytes()))
        else:
            pieces.append(body)
    return b"".join(pieces)


def _name(written: bytes) -> str:
    """git and diff quote an unusual name as C does."""
    if written.startswith(b'"'):
        written = written.strip(b'"').decode("unicode_escape", "ignore").encode("latin-1", "ignore")
    return os.fsdecode(written).replace("\0", "")


def _level_by_names(changes: list[Change]) -> int:
    """For a patch that only makes files: 1 if it compares two folders, as with a/ and b/."""
    for change in changes:
        old_top, new_top = change.old.partition("/")[0], change.new.partition("/")[0]
        if _NO_FILE not in (change.old, change.new):
            return int("/" in change.old and "/" in change.new and old_top != new_top)
    return int(changes[0].new.startswith("b/") or changes[0].old.startswith("a/"))


def _existing(change: Change, level: int, folder: Path) -> str | None:
    """The shorter name first, as a.c before a.c.orig."""
    names = sorted(change.names(level), key=len)
    return next((name for name in names if os.path.isfile(folder / name)), None)  # noqa: PTH113 (a name may be too long)


def _sections(text: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each file's header, with all up to the next one. What comes before the first has an empty header."""
    header, start = b"", 0
    for found in _HEADER.finditer(text):
        yield header, text[start : found.start()]
        header, start = found[0], found.end()
    yield header, text[start:]


def _lines(body: bytes) -> Iterator[tuple[bytes, bool]]:
    """Each line, and whether it is one of a hunk's own."""
    old_left = new_left = 0
    for line in body.split(b"\n")[:-1]:
        if (old_left > 0 or new_left > 0) and not line.startswith(b"\\"):
            old_left -= not line.startswith(b"+")
            new_left -= not line.startswith(b"-")
            yield line, True
            continue
        if hunk := _HUNK.match(line):
            old_left, new_left = int(hunk[1] or 1), int(hunk[2] or 1)
        yield line, False


def _ending_in(content: bytes) -> Callable[[bytes], bytes]:
    """Tells a line's ending in that file. A line that is new, or there in both ways, gets the file's usual one."""
    lines = set(content.split(b"\n"))
    usual = b"\r\n" if 2 * content.count(b"\r\n") > content.count(b"\n") else b"\n"

    def ending(line: bytes) -> bytes:
        is_lf, is_crlf = line in lines, line + b"\r" in lines
        if not line or is_lf == is_crlf:
            return usual
        return b"\r\n" if is_crlf else b"\n"

    return ending


def _fitted(body: bytes, ending: Callable[[bytes], bytes]) -> Iterator[bytes]:
    lines = list(_lines(body))
    for (line, in_hunk), (following, _) in zip(lines, [*lines[1:], (b"", False)], strict=True):
        ends_the_file = following.startswith(b"\\")  # "\ No newline at end of file"
        if in_hunk and not ends_the_file:
            bare = line.removesuffix(b"\r") or b" "  # an editor may have stripped an empty line's space
            yield bare + ending(bare[1:])
        else:
            yield line + b"\n"
