"""Points a conda package's binaries away from the folder that they were installed in.

conda writes that folder into each string that names it, and fills the rest of the string's room with zeros. The same is
done here, so the result is the same wherever the cache is.
"""

import glob
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

CA_BUNDLE = "ssl/cacert.pem"  # curl's. No one file serves every distribution, so `bundle/certificates.py` steps in.

_ROOM = 255  # the length of the folder that conda-forge builds in
_NOWHERE = "/nonexistent"  # only root could make it
# A path in a prefix, and the machine's. The first that fits counts. OpenSSL reads both a file and a folder: RHEL has
# the file, and Debian, SUSE and Arch have the folder. The machine's openssl.cnf and plugins are for another build.
_ON_THE_MACHINE = {
    "ssl/cert.pem": "/etc/pki/tls/cert.pem",
    "ssl/certs": "/etc/ssl/certs",
    CA_BUNDLE: "/etc/ssl/certs/ca-certificates.crt",
    "etc": "/etc",
    "var": "/var",
    "share": "/usr/share",
    "bin": "/usr/bin",
    "sbin": "/usr/sbin",
}
# What a machine has its own of, or a library works without.
_NOT_MISSED = re.compile(
    r"(|bin|sbin|lib|share)/?"
    r"|(etc|var|include|share/(locale|terminfo|zoneinfo|X11|fonts|fontconfig)|lib/(engines-[\d.]+|ossl-modules|krb5|gss))"
    r"(/.*)?"
    r"|ssl(/(?!cacert\.pem).*)?"
)


@dataclass(frozen=True)
class Moved:
    """A path that a file now looks for in another place."""

    prefix: Path
    path: str  # within the prefix
    now: str

    @property
    def is_missed(self) -> bool:
        """Whether the packages put something there that the machine may not have. Some add a suffix to the path."""
        if _NOT_MISSED.fullmatch(self.path):
            return False
        place = self.prefix / self.path
        return any(place.parent.glob(f"{glob.escape(place.name)}*"))


def repoint(file: Path, shelf: Path, instead: Mapping[str, str] | None = None) -> list[Moved]:
    """`shelf` holds the prefixes. `instead` has other places for some paths."""
    return _Rewriter(shelf, _ON_THE_MACHINE | dict(instead or {})).rewrite(file, only_harmless=False)


def repoint_static_libraries(prefix: Path) -> None:
    """A linker drops the zeros, so for these it is too late when a part is bundled. The rest is a finding then."""
    rewriter = _Rewriter(prefix.parent, _ON_THE_MACHINE)
    for library in prefix.glob("lib/*.a"):
        if not library.is_symlink():
            rewriter.rewrite(library, only_harmless=True)


class _Rewriter:
    def __init__(self, shelf: Path, places: Mapping[str, str]) -> None:
        spellings = b"|".join(re.escape(os.fsencode(each)) for each in dict.fromkeys([shelf, shelf.resolve()]))
        self._pattern = re.compile(rb"(?P<prefix>(?:%b)/[0-9a-f]{12})(?P<path>/[\w./+@*-]*)?" % spellings)
        self._places = places

    def rewrite(self, file: Path, *, only_harmless: bool) -> list[Moved]:
        """A file that names no prefix is not opened for writing, since it may be a hard link into conda's cache."""
        moved = []
        for start, old in list(self._strings(file)):
            moves = [self._move(found) for found in self._pattern.finditer(old)]
            if only_harmless and any(move.is_missed for move in moves):
                continue
            new = self._pattern.sub(lambda found: self._move(found).now.encode(), old)
            with file.open("r+b") as opened:
                opened.seek(start)
                opened.write(new.ljust(len(old), b"\0"))
            moved += moves
        return moved

    def _strings(self, file: Path) -> Iterator[tuple[int, bytes]]:
        """From its first prefix on, each string that conda wrote. Only those have its zeros after them."""
        if not file.stat().st_size:
            return
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
            end = 0
            while end >= 0 and (found := self._pattern.search(data, end)):
                end = data.find(b"\0", found.end())
                zeros = bytes(max(_ROOM - len(found["prefix"]), 1))
                if end >= 0 and data[end : end + len(zeros)] == zeros:
                    yield found.start(), data[found.start() : end]

    def _move(self, found: re.Match[bytes]) -> Moved:
        written = (found["path"] or b"").decode()
        path = written.removeprefix("/")
        now = _NOWHERE + written
        for start, place in self._places.items():
            if path == start or path.startswith(f"{start}/"):
                now = place + path.removeprefix(start)
                break
        return Moved(Path(os.fsdecode(found["prefix"])), path, now)
