"""Stands between Ninja and a compiler: launcher.py DIALECT CCACHE TOOLCHAINS COMPILER ARGUMENTS…

It makes each compile the same from any folder and machine, so that it can be cached and reproduced. It starts
once for each file, so it imports nearly nothing.
"""

import os
import sys
import zlib

LINK = ".toolchains"  # in the build folder, leading to the user's toolchains
NO_CCACHE = "-"
LINKER = "linker"  # in place of a dialect, and then followed by a prefix for the toolchains' paths in place of CCACHE
BASE_VARIABLE = "GPUSHIP_BASE_FOLDER"  # ccache's, if the compiler can rename what is under it in __FILE__
CICC_VARIABLE = "GPUSHIP_CICC"  # the program that runs steady_cicc.py, where there is one
GATE_VARIABLE = "GPUSHIP_GATE"  # in a shard of a setup.py's build, the folder that shards/gate.py works in

_OUTPUT_FLAGS = ("-o", "-MF", "-MT", "-MQ")
# Without these a compiler resolves LINK, and the user's own path reaches the cache's key.
_KEEP_PREFIXES = "-no-canonical-prefixes"
KEEP_HEADER_PATHS = "-fno-canonical-system-headers"
_PRECOMPILED_HEADER = "/cmake_pch.h"  # ccache leaves such a compile, and so its paths, as they are


def _gnu_command(command: list[str], output: str, gcc_flags: list[str]) -> list[str]:
    return [*command, *gcc_flags, *_file_macro_flags(command)]


def _file_macro_flags(command: list[str]) -> list[str]:
    """Gives __FILE__ the relative paths that ccache gives to the command's own files."""
    base = os.environ.get(BASE_VARIABLE)
    if not base or not _has_absolute_paths(command, base):
        return []
    flags: list[str] = []
    folder = os.getcwd()
    while f"{folder}/".startswith(f"{base}/"):
        flags.insert(0, f"-fmacro-prefix-map={folder}/={os.path.relpath(folder)}/")  # the last that fits counts
        folder = os.path.dirname(folder)
    return flags


def _has_absolute_paths(command: list[str], base: str) -> bool:
    """A generated source, such as a unity file or a parser, names others in `#include` or `#line`."""
    if any(_PRECOMPILED_HEADER in word for word in command):
        return True
    source = _word_after("-c", command)
    if not os.path.isfile(source):
        return False
    with open(source, "rb") as file:
        text = file.read()
    return any(os.fsencode(f"{opening}{base}/") in text for opening in '"<')


def _clang_command(command: list[str], output: str, gcc_flags: list[str]) -> list[str]:
    return [*command, *_file_macro_flags(command)]


def _for_host_compiler(flag: str) -> str:
    """nvcc splits the flag at commas, and hands it to a shell."""
    escaped = flag.replace("'", "'\"'\"'").replace(",", "\\,")
    return f"-Xcompiler='{escaped}'"


def _nvcc_command(command: list[str], output: str, gcc_flags: list[str]) -> list[str]:
    """nvcc hashes the source's absolute path, its temporary files' names and a random seed into symbols."""
    if not output:
        return command
    encoded = os.fsencode(os.path.relpath(output) if os.path.isabs(output) else output)
    unit = f"unit_{zlib.crc32(encoded):08x}{zlib.adler32(encoded):08x}"
    return [
        *command,
        "--objdir-as-tempdir",
        f"-Xcudafe=--orig_src_path_name={unit}",
        f"-Xcicc=--orig_src_path_name={unit}",
        *_cicc_flags(),
        *(f"-Xcompiler={flag}" for flag in gcc_flags),
        *map(_for_host_compiler, _file_macro_flags(command)),
        "-include",
        _anchor_header(output, unit),
    ]


def _cicc_flags() -> list[str]:
    program = os.environ.get(CICC_VARIABLE)
    return [f"--cicc-prefix={program}"] if program else []


def _anchor_header(output: str, unit: str) -> str:
    """Defines one external function. In a file that has none, nvcc's seed is the process id."""
    header = f"{output}.anchor.h"
    if not os.path.exists(header):
        function = f'__attribute__((visibility("hidden"))) void gpuship_{unit}()'
        with open(header, "w") as file:
            file.write(f"{function};\n{function} {{}}\n")  # declared first, for -Wmissing-declarations
        os.utime(header, (0, 0))  # ccache passes over a header that is younger than the compile
    return header


def _same_command(command: list[str], output: str, gcc_flags: list[str]) -> list[str]:
    return command


# One row for each value of toolchains.toolchain.Dialect, which would be slow to import here.
REWRITERS = {
    "gnu": _gnu_command,
    "clang": _clang_command,
    "nvcc": _nvcc_command,
    "msvc": _same_command,
    "nvcc-msvc": _same_command,
}


def command_for(dialect: str, toolchains: str, command: list[str]) -> list[str]:
    output = _word_after("-o", command)
    if os.path.islink(LINK):
        befores = ["", *command]
        command = [_through_link(word, befores[at], toolchains) for at, word in enumerate(command)]
    gcc_flags = [KEEP_HEADER_PATHS]
    if command[0].startswith((LINK, toolchains)):  # another GCC may have to resolve a link to find its own programs
        gcc_flags.insert(0, _KEEP_PREFIXES)
    rewrite = REWRITERS[dialect]
    return rewrite(command, output, gcc_flags)


def _word_after(flag: str, command: list[str]) -> str:
    if flag not in command[:-1]:
        return ""
    return command[command.index(flag) + 1]


def _through_link(word: str, before: str, toolchains: str) -> str:
    if before in _OUTPUT_FLAGS:  # CMake names an object for the whole path of a source that is outside the project
        return word
    if word.startswith("-D"):  # a macro's value is the program's own business
        return word
    return word.replace(toolchains, LINK)


def _cached(dialect: str, ccache: str, command: list[str]) -> list[str]:
    if dialect == "clang":  # the compiler is toolchains/nvcc_front, and ccache should see what that runs
        return [command[0], f"--gpuship-launcher={ccache}", *command[1:]]
    return [ccache, *command]


def _gated(folder: str, command: list[str]) -> list[str]:
    gate = os.path.join(os.path.dirname(__file__), "shards", "gate.py")
    return [sys.executable, "-I", "-S", gate, folder, _word_after("-o", command), *command]


def _link(prefix: str, toolchains: str, program: str, *arguments: str) -> None:
    os.execv(program, [program, *(word.replace(toolchains, prefix + toolchains) for word in arguments)])


def main() -> None:
    if sys.argv[1] == LINKER:
        _link(*sys.argv[2:])
    dialect, ccache, toolchains, *command = sys.argv[1:]
    command = command_for(dialect, toolchains, command)
    if ccache != NO_CCACHE:
        command = _cached(dialect, ccache, command)
    if GATE_VARIABLE in os.environ:
        command = _gated(os.environ.pop(GATE_VARIABLE), command)
    if sys.platform == "win32":  # where exec ends this process at once, and Ninja would not wait for the compiler
        import subprocess

        sys.exit(subprocess.call(command))
    else:
        os.execv(command[0], command)


if __name__ == "__main__":
    main()
