"""Names what a test may have missed in a room: files that it mentions or loads, which only the host has."""

import mmap
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from gpuship.compat.libraries import is_vendor
from gpuship.host import environment
from gpuship.host.digests import walk

_PATH = re.compile(rb"(?<![\w./-])/[\w.+@-]+(?:/[^\x00-\x1f\"'`:;,()<>|%*/]+)+")
_NO_COMMAND = re.compile(r"([\w.+-]+)['’]?: (?:command not found|not found|No such file or directory)")
_TRACED = re.compile(r"(?:calling init|initialize program): (.+)")
_SOURCE_CODE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".go", ".rs")  # in assertions' messages
_MOST_NAMED = 3
_LARGEST_SEARCHED = 256 << 20


def missed_files(output: str, trace: str, tree: Path, room_has: Callable[[Path], bool]) -> list[str]:
    """`output` is the failed run's, and `trace` the loader's on the host. A guess comes only after those."""

    def lacking(paths: Iterator[Path]) -> list[str]:
        return [str(path) for path in dict.fromkeys(paths) if os.path.exists(path) and not room_has(path)]  # noqa: PTH110

    said = lacking(_named_in(output))
    return (said or lacking(_traced(trace)) or lacking(_written_into(tree)))[:_MOST_NAMED]


def _named_in(output: str) -> Iterator[Path]:
    yield from _paths_in(os.fsencode(output.replace("\ufffd", "")))
    for name in _NO_COMMAND.findall(output):
        yield from _program(name)


def _traced(trace: str) -> Iterator[Path]:
    for name in _TRACED.findall(trace):
        if name.startswith("/"):
            yield Path(name)
        else:
            yield from _program(name)


def _program(name: str) -> Iterator[Path]:
    if found := shutil.which(name, path=environment.for_tests()["PATH"]):
        yield Path(found)


def _written_into(tree: Path) -> Iterator[Path]:
    for _, file in sorted(walk(tree)):
        if file.is_file() and not is_vendor(file.name) and 0 < file.stat().st_size < _LARGEST_SEARCHED:
            with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
                paths = _paths_in(data)
            yield from (path for path in paths if path.suffix not in _SOURCE_CODE)


def _paths_in(text: bytes | mmap.mmap) -> list[Path]:
    """A path may hold spaces, or be followed by other words, so both readings are given."""
    found = [os.fsdecode(match) for match in _PATH.findall(text)]
    return [Path(reading) for path in found for reading in (path.strip(), path.split()[0])]
