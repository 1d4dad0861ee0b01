"""Stands between Ninja and a compiler: launcher.py DIALECT CCACHE TOOLCHAINS COMPILER ARGUMENTS…

It makes each compile the same from any folder and machine, so that it can be cached and reproduced, and it
translates nvcc's flags for clang. It starts once for each file, so it imports nearly nothing.
"""

import os
import sys
import zlib

LINK = ".toolchains"  # in the build folder, leading to the user's toolchains
NO_CCACHE = "-"
LINKER = "linker"  # in place of a dialect, and then followed by a prefix for the toolchains' paths in place of CCACHE

# Without these a compiler resolves LINK, and the user's own path reaches the cache's key.
_KEEP_PREFIXES = "-no-canonical-prefixes"
KEEP_HEADER_PATHS = "-fno-canonical-system-headers"

# nvcc takes a flag with one dash or two, and its value after a space or an "=". These tables have "-flag=value".
_CLANG_EQUIVALENTS = {
    "-use_fast_math": ["-fgpu-approx-transcendentals", "-fgpu-flush-denormals-to-zero", "-ffp-contract=fast"],
    "-ftz=true": ["-fgpu-flush-denormals-to-zero"],
    "-fmad=false": ["-ffp-contract=off"],
    "-lineinfo": ["-gline-tables-only"],
    "-generate-line-info": ["-gline-tables-only"],
    "-rdc=true": ["-fgpu-rdc"],
    "-default-stream=per-thread": ["-fgpu-default-stream=per-thread"],
    "-Werror=all-warnings": ["-Werror"],
    "-compress-mode=none": [],
}
_CLANG_FORWARDERS = {"-Xptxas": "-Xcuda-ptxas", "-Xfatbin": "-Xcuda-fatbinary"}
_NEEDLESS_PREFIXES = (
    "-allow-unsupported-compiler",
    "-default-stream=",
    "-diag-suppress=",
    "-diag_suppress=",
    "-expt-",
    "-extended-lambda",
    "-fmad=true",
    "-forward-unknown",
    "-ftz=false",
    "-split-compile=",
    "-t=",
    "-threads=",
    "-Werror=cross-exec",
    "-Wno-deprecated-gpu-targets",
    "-Xcudafe=",
)
_FLAGS_WITH_A_VALUE = (
    "-compiler-options",
    "-compress-mode",
    "-default-stream",
    "-diag-suppress",
    "-diag_suppress",
    "-split-compile",
    "-t",
    "-threads",
    "-Xcompiler",
    "-Xcudafe",
    "-Xfatbin",
    "-Xptxas",
)


def for_clang(arguments: list[str]) -> list[str]:
    """A flag that is not known here reaches clang as it is, and clang refuses it by name."""
    translated: list[str] = []
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        flag = _with_one_dash(argument)
        if remaining and _takes_value(flag, remaining[0]):
            argument = f"{flag}={remaining.pop(0)}"
        translated += _translate(argument)
    return translated


def _with_one_dash(argument: str) -> str:
    if argument.startswith("--"):
        return argument[1:]
    return argument


def _takes_value(flag: str, following: str) -> bool:
    if flag == "-Werror":  # nvcc's takes a value, and clang's own does not
        return not following.startswith("-")
    return flag in _FLAGS_WITH_A_VALUE


def _translate(argument: str) -> list[str]:
    flag = _with_one_dash(argument)
    if flag in _CLANG_EQUIVALENTS:
        return _CLANG_EQUIVALENTS[flag]
    name, _, value = flag.partition("=")
    values = value.replace(",", " ").split()
    if name in ("-Xcompiler", "-compiler-options"):
        return values
    if name in _CLANG_FORWARDERS:
        forwarded = []
        for each in values:
            forwarded += [_CLANG_FORWARDERS[name], each]
        return forwarded
    if name == "-compress-mode":
        return ["-Xcuda-fatbinary", "--compress-all"]
    if flag.startswith(_NEEDLESS_PREFIXES):
        return []
    return [argument]


def _gnu_command(command: list[str], output: str) -> list[str]:
    return [*command, _KEEP_PREFIXES, KEEP_HEADER_PATHS]


def _clang_command(command: list[str], output: str) -> list[str]:
    """clang hashes the source's path into names, unless it is given an id."""
    compiler, *arguments = command
    unit_id = zlib.crc32(os.fsencode(output))
    return [compiler, *for_clang(arguments), _KEEP_PREFIXES, f"-cuid={unit_id:x}"]


def _nvcc_command(command: list[str], output: str) -> list[str]:
    """nvcc hashes the source's absolute path, its temporary files' names and a random seed into symbols."""
    if not output:
        return command
    encoded = os.fsencode(output)
    unit = f"unit_{zlib.crc32(encoded):08x}{zlib.adler32(encoded):08x}"
    return [
        *command,
        "--objdir-as-tempdir",
        f"-Xcudafe=--orig_src_path_name={unit}",
        f"-Xcicc=--orig_src_path_name={unit}",
        f"-Xcompiler={_KEEP_PREFIXES}",
        f"-Xcompiler={KEEP_HEADER_PATHS}",
        "-include",
        _anchor_header(output, unit),
    ]


def _anchor_header(output: str, unit: str) -> str:
    """Defines one external function. In a file that has none, nvcc's seed is the process id."""
    header = f"{output}.anchor.h"
    if not os.path.exists(header):
        function = f'__attribute__((visibility("hidden"))) void gpuship_{unit}()'
        with open(header, "w") as file:
            file.write(f"{function};\n{function} {{}}\n")  # declared first, for -Wmissing-declarations
        os.utime(header, (0, 0))  # ccache passes over a header that is younger than the compile
    return header


def _same_command(command: list[str], output: str) -> list[str]:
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
    output = _output_file(command)
    if os.path.islink(LINK):
        command = [_through_link(word, toolchains) for word in command]
    rewrite = REWRITERS[dialect]
    return rewrite(command, output)


def _output_file(command: list[str]) -> str:
    if "-o" not in command:
        return ""
    return command[command.index("-o") + 1]


def _through_link(word: str, toolchains: str) -> str:
    if word.startswith("-D"):  # a macro's value is the program's own business
        return word
    return word.replace(toolchains, LINK)


def _link(prefix: str, toolchains: str, program: str, *arguments: str) -> None:
    os.execv(program, [program, *(word.replace(toolchains, prefix + toolchains) for word in arguments)])


def main() -> None:
    if sys.argv[1] == LINKER:
        _link(*sys.argv[2:])
    dialect, ccache, toolchains, *command = sys.argv[1:]
    command = command_for(dialect, toolchains, command)
    if ccache != NO_CCACHE:
        command = [ccache, *command]
    if sys.platform == "win32":  # where exec ends this process at once, and Ninja would not wait for the compiler
        import subprocess

        sys.exit(subprocess.call(command))
    else:
        os.execv(command[0], command)


if __name__ == "__main__":
    main()
