"""Names what a test may have missed in a room: files that it mentions or loads, which only the host has."""

import mmap
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gpuship.compat.libraries import family_of
from gpuship.host import environment
from gpuship.host.digests import walk
from gpuship.host.path_in_text import existing_path_at_start
from gpuship.smoke.room import libraries

_PATH = re.compile(rb"(?<![\w./-])/[\w+@-][\w.+@-]*/[^\x00-\x1f/][^\x00-\x1f]{0,4096}")
_NO_COMMAND = re.compile(r": ['‘]?([\w.+-]+)['’]?: (?:command not found|not found|No such file or directory)")
_NO_LIBRARY = re.compile(r"([\w.+-]+): cannot open shared object file")
_TRACED = re.compile(r"(?:calling init|initialize program): (.+)")
_SOURCE_CODE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".go", ".rs")  # in assertions' messages
_MOST_NAMED = 3
_LARGEST_SEARCHED = 256 << 20


def missed_files(
    output: str, trace: str, words: Iterable[str], tree: Path, room_has: Callable[[Path], bool]
) -> list[str]:
    """From the first that tells: the output, the loader's trace on the host, the test's words, the packs."""

    def only_on_host(paths: Iterable[Path]) -> list[Path]:
        return [path for path in dict.fromkeys(paths) if os.access(path, os.F_OK) and not room_has(path)]

    missed = only_on_host(_named_in(output))
    if not missed:
        # The trace also has what an emulator, a Python or a utility loaded for itself.
        missed = [path for path in only_on_host(_traced(trace)) if _mentions(tree, path.name.partition(".so")[0])]
    if not missed:
        missed = only_on_host(path for word in words for path in _paths_in(os.fsencode(word)))
    if not missed:
        missed = only_on_host(_written_into(tree))
    return [str(path) for path in missed[:_MOST_NAMED]]


def _named_in(output: str) -> Iterator[Path]:
    yield from _paths_in(output.encode())
    yield from libraries.find(_NO_LIBRARY.findall(output)).values()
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


def _mentions(tree: Path, name: str) -> bool:
    return any(content.find(os.fsencode(name), 0) >= 0 for content in _contents(tree))


def _written_into(tree: Path) -> Iterator[Path]:
    for content in _contents(tree):
        yield from (path for path in _paths_in(content) if path.suffix not in _SOURCE_CODE)


def _contents(tree: Path) -> Iterator[mmap.mmap]:
    """Of the project's own files. A runtime that was bundled names much that it can do without."""
    for _, file in sorted(walk(tree)):
        if file.is_file() and not family_of(file.name) and 0 < file.stat().st_size < _LARGEST_SEARCHED:
            with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
                yield content


def _paths_in(text: bytes | mmap.mmap) -> list[Path]:
    """Those that the host has."""
    paths = []
    position = 0
    while found := _PATH.search(text, position):
        path = existing_path_at_start(os.fsdecode(found[0]))
        if len(Path(path).parts) > 2:  # /tmp alone tells nothing
            paths.append(Path(path))
        position = found.start() + max(1, len(os.fsencode(path)))
    return paths
