"""What Windows CUDA from Linux cannot take, as an error of its own with the MSVC route as the remedy."""

import re
import shlex
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from gpuship.build.excerpt import excerpt
from gpuship.errors import BuildError
from gpuship.toolchains.nvcc_front.errors import REFUSAL, FrontError, RefusedError
from gpuship.toolchains.nvcc_front.invocation import STATIC_LIBRARY, parse, static_library_error
from gpuship.toolchains.toolchain import Dialect, Toolchain
from gpuship.work import process

_REPORTED = re.compile(rf"nvcc: error: (?P<message>{REFUSAL} .+)\n\s*nvcc: (?P<remedy>.+)")
_STATIC = rf"(?P<name>{STATIC_LIBRARY.pattern})"
_LINKED = re.compile(rf" -l{_STATIC}")
_NOT_FOUND = (
    re.compile(rf"cannot find -l{_STATIC}"),
    re.compile(rf"CUDA::{_STATIC}\s+but the target was not found"),
    re.compile(rf"set to NOTFOUND[^$]*?\n\s*CUDA_{_STATIC}_LIBRARY"),
)


def check_commands(part: str, toolchain: Toolchain, build: Path, targets: tuple[str, ...]) -> None:
    """Reads the commands of a configured CMake project, so that nothing is compiled in vain."""
    if not _is_clangs(toolchain):
        return
    ninja = toolchain.program("ninja")
    commands = process.run([ninja, "-C", build, "-t", "commands", *targets], env=toolchain.env).output
    if static := _LINKED.search(commands):
        raise _error(part, static_library_error(static["name"]))
    for line in commands.splitlines():
        with suppress(ValueError, OSError):  # the build will say what is wrong with a line that cannot be read
            _check_line(part, toolchain.env["CUDACXX"], line)


def refusal_in(part: str, toolchain: Toolchain, output: str) -> BuildError | None:
    """For the output of a command that failed."""
    if not _is_clangs(toolchain):
        return None
    if reported := _REPORTED.search(output):
        return _error(part, FrontError(reported["message"], reported["remedy"]), excerpt(_REPORTED.sub("", output)))
    for pattern in _NOT_FOUND:
        if static := pattern.search(output):
            return _error(part, static_library_error(static["name"]))
    return None


def _is_clangs(toolchain: Toolchain) -> bool:
    return Dialect.CLANG_FOR_NVCC in toolchain.dialects.values()


def _check_line(part: str, nvcc: str, line: str) -> None:
    if nvcc not in line:
        return
    words = shlex.split(line)
    arguments = takewhile(lambda word: word not in ("&&", "|", ";"), words[words.index(nvcc) + 1 :])
    try:
        parse(list(arguments), promised="")
    except RefusedError as refusal:
        raise _error(part, refusal) from None
    except FrontError:
        return


def _error(part: str, refusal: FrontError, where: str = "") -> BuildError:
    return BuildError(f"{part} did not build. {refusal.message}\n{where}".strip(), refusal.remedy)
