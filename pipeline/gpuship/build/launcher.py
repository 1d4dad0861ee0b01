"""Stands between Ninja and a compiler: launcher.py DIALECT CCACHE TOOLCHAINS COMPILER ARGUMENTS…

It makes each compile the same from any folder and machine, so that it can be cached and reproduced, and it
translates nvcc's flags for clang. It starts once for each file, so it imports nearly nothing.
"""

import os
import sys
import zlib

LINK = ".toolchains"  # in the build folder, leading to the user's toolchains
_RELATIVE_HEADERS = ["-no-canonical-prefixes", "-fno-canonical-system-headers"]
_FOR_CLANG = {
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
_NEEDLESS = (
    *("-extended-lambda", "-expt-", "-forward-unknown", "-allow-unsupported-compiler", "-Wno-deprecated-gpu-targets"),
    *("-threads=", "-t=", "-split-compile=", "-Xcudafe=", "-diag-suppress=", "-diag_suppress=", "-Werror=cross-exec"),
    *("-default-stream=", "-ftz=false", "-fmad=true"),
)
_WITH_VALUE = ("-Xcompiler", "-compiler-options", "-Xptxas", "-Xfatbin", "-Xcudafe", "-Werror", "-threads", "-t")
_WITH_VALUE_TOO = ("-compress-mode", "-default-stream", "-diag-suppress", "-diag_suppress", "-split-compile")


def for_clang(arguments: list[str]) -> list[str]:
    """A flag that is not known here reaches clang as it is, and clang refuses it by name."""
    translated: list[str] = []
    remaining = list(arguments)
    while remaining:
        original = remaining.pop(0)
        flag = original[1:] if original.startswith("--") else original
        takes_value = flag in _WITH_VALUE + _WITH_VALUE_TOO and remaining
        if takes_value and not (flag == "-Werror" and remaining[0].startswith("-")):
            original = flag = f"{flag}={remaining.pop(0)}"
        translated += _translate(flag, original)
    return translated


def _translate(flag: str, original: str) -> list[str]:
    name, _, value = flag.partition("=")
    values = value.replace(",", " ").split()
    if flag in _FOR_CLANG:
        return _FOR_CLANG[flag]
    if name in ("-Xcompiler", "-compiler-options"):
        return values
    if name in ("-Xptxas", "-Xfatbin"):
        tool = "-Xcuda-ptxas" if name == "-Xptxas" else "-Xcuda-fatbinary"
        return [word for each in values for word in (tool, each)]
    if name == "-compress-mode":
        return ["-Xcuda-fatbinary", "--compress-all"]
    return [] if flag.startswith(_NEEDLESS) else [original]


def for_nvcc(arguments: list[str], output: str) -> list[str]:
    """nvcc hashes the source's absolute path, its temporary files' names and a random seed into symbols."""
    name = f"unit_{zlib.crc32(os.fsencode(output)):08x}{zlib.adler32(os.fsencode(output)):08x}"
    # With no external function in a file, the seed is the process id.
    anchor = f"{output}.anchor.h"
    if not os.path.exists(anchor):
        with open(anchor, "w") as file:
            file.write(f'__attribute__((visibility("hidden"))) void gpuship_{name}() {{}}\n')
        os.utime(anchor, (0, 0))  # ccache passes over a header that is younger than the compile
    stable = [f"-X{tool}=--orig_src_path_name={name}" for tool in ("cudafe", "cicc")]
    hosted = [f"-Xcompiler={flag}" for flag in _RELATIVE_HEADERS]
    return [*arguments, "--objdir-as-tempdir", *stable, *hosted, "-include", anchor]


def command_for(dialect: str, toolchains: str, command: list[str]) -> list[str]:
    output = command[command.index("-o") + 1] if "-o" in command else ""
    if os.path.islink(LINK):
        # A macro's value is the program's own business.
        command = [word if word.startswith("-D") else word.replace(toolchains, LINK) for word in command]
    if dialect == "gnu":
        return [*command, *_RELATIVE_HEADERS]
    if dialect == "clang":
        # clang, too, hashes the source's path into names, unless it is given an id.
        return [command[0], *for_clang(command[1:]), _RELATIVE_HEADERS[0], f"-cuid={zlib.crc32(os.fsencode(output)):x}"]
    return for_nvcc(command, output) if dialect == "nvcc" and output else command


def main() -> None:
    dialect, ccache, toolchains, *command = sys.argv[1:]
    command = ([] if ccache == "-" else [ccache]) + command_for(dialect, toolchains, command)
    if sys.platform == "win32":
        import subprocess

        sys.exit(subprocess.call(command))
    else:
        os.execv(command[0], command)


if __name__ == "__main__":
    main()
