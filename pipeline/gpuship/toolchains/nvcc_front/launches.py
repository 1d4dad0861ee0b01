"""Kernel launches with spaces in their brackets, `k << <1, 1 >> > ()`, as Visual Studio's editor writes them.

nvcc takes these and clang does not, so clang is given a copy of such a file, with the brackets joined.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpuship.toolchains.nvcc_front.kit import Kit

_BLAMED_FILE = re.compile(rb"^(.+?):\d+:\d+: (?:error|note): ", re.MULTILINE)
_LAUNCH_OR_OTHER_TEXT = re.compile(
    rb"""
      //[^\n]* | /\*.*?\*/
    | R"(?P<fence>[^\s(]*)\(.*?\)(?P=fence)" | "(?:\\.|[^\\"\n])*" | '(?:\\.|[^\\'\n])'
    | \boperator\s*<<
    | (?P<opening><\s*<\s*<) (?P<sizes>[^;]*?) (?P<closing>>\s*>\s*>) (?!\s*>)
    """,
    re.VERBOSE | re.DOTALL,
)


def attempt_with_joined_brackets(kit: Kit, command: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
    """clang's errors name the files to mend, headers too, so a project without such launches pays nothing."""
    seen: set[bytes] = set()
    remaps: list[str] = []
    while True:
        result = kit.attempt([*command, *remaps])
        if result.returncode == 0:
            return result
        blamed = set(_BLAMED_FILE.findall(result.stderr)) - seen
        seen |= blamed
        more = [flag for name in sorted(blamed) for flag in _remap_flags(kit, Path(os.fsdecode(name)))]
        if not more:
            return result
        remaps += more


def join_brackets(source: bytes) -> bytes:
    """The spaces move inside the brackets, so that lines and columns stay."""
    return _LAUNCH_OR_OTHER_TEXT.sub(_joined, source)


def _joined(found: re.Match[bytes]) -> bytes:
    if not found["opening"]:
        return found[0]
    before = found["opening"].replace(b"<", b"")
    after = found["closing"].replace(b">", b"")
    return b"<<<" + before + found["sizes"] + after + b">>>"


def _remap_flags(kit: Kit, file: Path) -> list[str]:
    if not file.is_file():
        return []
    source = file.read_bytes()
    joined = join_brackets(source)
    if joined == source:
        return []
    copy = Path(tempfile.mkdtemp(dir=kit.scratch), file.name)
    copy.write_bytes(joined)
    return ["-Xclang", "-remap-file", "-Xclang", f"{file};{copy}"]
