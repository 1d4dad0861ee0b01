"""Splits a command line into flags and files, however nvcc or clang lets them be spelled."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuship.toolchains.nvcc_front.errors import FrontError

# nvcc's long names. Any other of them is its short name with a second dash.
_SHORT_NAMES = {
    "archive-options": "Xarchive",
    "archiver-binary": "arbin",
    "augment-host-linker-script": "aug-hls",
    "brief-diagnostics": "brief-diag",
    "clean-targets": "clean",
    "compile": "c",
    "compile-as-tools-patch": "astoolspatch",
    "compiler-bindir": "ccbin",
    "compiler-options": "Xcompiler",
    "debug": "g",
    "define-macro": "D",
    "dependency-output": "MF",
    "dependency-target-name": "MT",
    "device-c": "dc",
    "device-debug": "G",
    "device-link": "dlink",
    "device-w": "dw",
    "disable-warnings": "w",
    "display-error-number": "err-no",
    "dlink-time-opt": "dlto",
    "dont-use-profile": "noprof",
    "entries": "e",
    "extensible-whole-program": "ewp",
    "fatbin-options": "Xfatbin",
    "generate-code": "gencode",
    "generate-dependencies": "M",
    "generate-dependencies-with-compile": "MD",
    "generate-dependency-targets": "MP",
    "generate-line-info": "lineinfo",
    "generate-nonsystem-dependencies": "MM",
    "generate-nonsystem-dependencies-with-compile": "MMD",
    "gpu-architecture": "arch",
    "gpu-code": "code",
    "help": "h",
    "host-linker-script": "hls",
    "host-relocatable-link": "r",
    "include-path": "I",
    "jump-table-density": "jtd",
    "libdevice-directory": "ldir",
    "library": "l",
    "library-path": "L",
    "linker-options": "Xlinker",
    "list-gpu-arch": "arch-ls",
    "list-gpu-code": "code-ls",
    "machine": "m",
    "no-device-link": "nodlink",
    "no-display-error-number": "no-err-no",
    "no-exceptions": "noeh",
    "no-host-device-initializer-list": "nohdinitlist",
    "no-host-device-move-forward": "nohdmoveforward",
    "nvlink-options": "Xnvlink",
    "objdir-as-tempdir": "objtemp",
    "optimization-info": "opt-info",
    "optimize": "O",
    "options-file": "optf",
    "output-directory": "odir",
    "output-file": "o",
    "pre-include": "include",
    "preprocess": "E",
    "profile": "pg",
    "ptxas-options": "Xptxas",
    "relocatable-device-code": "rdc",
    "relocatable-ptx": "reloc-ptx",
    "resource-usage": "res-usage",
    "source-in-ptx": "src-in-ptx",
    "system-include": "isystem",
    "target-directory": "target-dir",
    "threads": "t",
    "undefine-macro": "U",
    "verbose": "v",
    "version": "V",
}
_WITH_A_VALUE = frozenset(
    """
    B D I L MF MQ MT O Ofast-compile Ofc U Xarch_device Xarch_host Xarchive Xassembler Xcicc Xclang Xcompiler
    Xcuda-fatbinary Xcuda-ptxas Xcudafe Xfatbin Xlinker Xnvlink Xpreprocessor Xptxas arbin arch brief-diag ccbin code
    compress-mode cudadevrt cudart default-stream device-entity-has-hidden-visibility device-stack-protector diag-error
    diag-suppress diag-warn diag_suppress dopt e fdevice-time-trace fmad frandom-seed ftemplate-backtrace-limit
    ftemplate-depth ftz gencode hls idirafter imacros include iquote isystem jtd keep-dir l ldir m maxrregcount mllvm o
    odir opt-info optf param prec-div prec-sqrt rdc run-args split-compile split-compile-extended
    static-global-template-stub std sysroot t target target-dir time u x z
    """.split()  # noqa: SIM905 (a list would take a line for each)
)
_JOINED_TO_A_VALUE = ("isystem", "D", "I", "L", "U", "l")
_JOINED_TO_A_NUMBER = ("O", "m", "t")
_NOT_LIBRARIES = ("lib", "lineinfo", "link", "lto", "ltoir")
_DEEPEST_OPTIONS_FILE = 15  # as in nvcc

FILE = ""  # in place of a name


class Word(NamedTuple):
    name: str  # nvcc's short name, without a dash
    value: str
    written: tuple[str, ...]


def split(arguments: Sequence[str], depth: int = 0) -> Iterator[Word]:
    remaining = list(arguments)
    while remaining:
        word = _next_word(remaining)
        if word.name == "optf":
            for name in listed(word.value):
                yield from _options_file(name, depth)
        elif word.name == FILE and word.value.startswith("@"):
            yield from _options_file(word.value[1:], depth)
        else:
            yield word


def listed(text: str, separators: str = ", \t\r\n") -> list[str]:
    """nvcc splits a tool's options at commas, and a shell then splits them at spaces and takes their quotes off."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace = separators
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return [word for word in lexer if word]
    except ValueError as error:
        raise FrontError(f"The options {text} cannot be read: {error}.", "Correct their quotes.") from None


def _next_word(remaining: list[str]) -> Word:
    argument = remaining.pop(0)
    if argument == "-" or not argument.startswith("-"):
        return Word(FILE, argument, (argument,))
    name, equals, value = argument.lstrip("-").partition("=")
    name = _SHORT_NAMES.get(name, name)
    if not equals and _takes_next(name, remaining):
        if not remaining:
            raise FrontError(f"{argument} has no value.", "Give it one.")
        value = remaining.pop(0)
        return Word(name, value, (argument, value))
    if name not in _WITH_A_VALUE and name not in _NOT_LIBRARIES:
        name, value = _unjoined(argument) or (name, value)
    return Word(name, value, (argument,))


def _takes_next(name: str, remaining: list[str]) -> bool:
    following = remaining[0] if remaining else ""
    if name == "O":  # GCC's may stand alone
        return following.isdigit()
    if name == "Werror":  # and so does clang's, where nvcc's takes names such as all-warnings
        return following.replace("-", "").replace(",", "").isalpha() and not following.startswith("-")
    return name in _WITH_A_VALUE


def _unjoined(argument: str) -> tuple[str, str] | None:
    """-Ifolder is I and folder."""
    text = argument[1:]
    for name in _JOINED_TO_A_VALUE:
        if text.startswith(name):
            return name, text.removeprefix(name)
    if text.startswith(_JOINED_TO_A_NUMBER) and text[1:].isdigit():
        return text[0], text[1:]
    return None


def _options_file(name: str, depth: int) -> Iterator[Word]:
    if depth > _DEEPEST_OPTIONS_FILE:
        raise FrontError(f"The options file {name} names itself.", "Remove that line.")
    text = Path(name).read_text("utf-8", "surrogateescape")
    yield from split(listed(text, " \t\r\n"), depth + 1)
