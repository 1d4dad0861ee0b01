"""Runs nvcc's cicc with no sight of the build's folder: steady_cicc.py CICC ARGUMENTS…

The PTX that cicc writes depends on where its data lies in memory. It keeps its working folder and the source's absolute
path there, so their lengths would change the code of a large file.
"""

import os
import shutil
import sys
from pathlib import PurePosixPath

PROGRAM = "gpuship-cicc"  # on PATH, since nvcc hands its prefix command to a shell

_ELSEWHERE = "/proc"  # no file can be made here by mistake
_DESCRIPTOR = 99  # of the build's folder. A fixed number gives a fixed path.
_SOURCE_PATH = "--orig_src_path_name"  # launcher.py gives another, joined by `=`
_BEFORE_NAMES = ("--orig_src_file_name", "--include_file_name")  # they are written out, and not opened
_LIBRARY_VARIABLE = "NVVMIR_LIBRARY_DIR"
_FOLDER_VARIABLES = ("PATH", "PWD", "OLDPWD")
_DEBUG_FLAGS = {"-g", "-generate-line-info"}  # debug information must name the real folder


def _from_elsewhere(path: str) -> str:
    return str(PurePosixPath(f"/proc/self/fd/{_DESCRIPTOR}", path))


def _is_file(word: str, before: str) -> bool:
    if before == "-o":
        return True
    return "." in word and not word.startswith("-") and before not in _BEFORE_NAMES


def _steady(arguments: list[str]) -> list[str]:
    words = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        if _SOURCE_PATH not in (before, word):
            words.append(_from_elsewhere(word) if _is_file(word, before) else word)
    return words


def main() -> None:
    name, *arguments = sys.argv[1:]
    if _DEBUG_FLAGS & set(arguments):
        os.execvp(name, [name, *arguments])
    program = _from_elsewhere(shutil.which(name) or name)  # an older nvcc leaves it to PATH
    env = {key: value for key, value in os.environ.items() if key not in _FOLDER_VARIABLES}
    if _LIBRARY_VARIABLE in env:
        env[_LIBRARY_VARIABLE] = _from_elsewhere(env[_LIBRARY_VARIABLE])
    os.dup2(os.open(".", os.O_RDONLY), _DESCRIPTOR)
    os.chdir(_ELSEWHERE)
    os.execve(program, [program, *_steady(arguments)], env)


if __name__ == "__main__":
    main()
