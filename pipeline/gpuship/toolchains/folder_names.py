"""The names by which compiled code knows the builder's folders. They are the same on every machine."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gpuship.records import codec
from gpuship.toolchains.toolbox import made_once, toolchains_folder
from gpuship.toolchains.toolchain import Dialect, Language, Toolchain

_PROJECT = "/src"  # the config's folder, in debug information
_TOOLCHAINS = ".toolchains"  # as the launcher of a CMake build has it

_PLAIN = re.compile(r"[\w./:=+@-]+", re.ASCII)  # what no shell, make or comma-separated list would split


def add_to_macros(toolchain: Toolchain) -> None:
    """An assertion in a fetched header would hold the path of the user's cache."""
    if toolchain.dialects[Language.C] == Dialect.GNU and not toolchain.platform.system:
        toolchain.add_c_and_cxx_flag(f"-fmacro-prefix-map={toolchains_folder().as_posix()}={_TOOLCHAINS}")


def in_debug_information(toolchain: Toolchain) -> dict[Path, str]:
    """A folder comes before those inside it, since compilers take the last one that fits."""
    names = {toolchains_folder(): _TOOLCHAINS}
    if project := toolchain.request.project_folder:
        source = toolchain.request.source_folder
        if source and source.drive == project.drive and not source.is_relative_to(project):
            names[source] = f"{_PROJECT}/{Path(os.path.relpath(source, project)).as_posix()}"
        names[project] = _PROJECT
    names |= {folder.resolve(): name for folder, name in names.items()}
    return dict(sorted(names.items(), key=lambda item: len(str(item[0]))))


def gnu_flags(toolchain: Toolchain) -> list[str]:
    flags = _renamings(toolchain)
    if are_plain(flags):
        return flags
    return [flag_file([re.sub(r"""[\s'"\\]""", r"\\\g<0>", flag) for flag in flags])]


def spelled_out(toolchain: Toolchain, flags: Sequence[str]) -> list[str]:
    """For a tool that quotes well, and takes no file of flags."""
    spelled = []
    for flag in flags:
        if flag.startswith("@") and [flag] == gnu_flags(toolchain):
            spelled += _renamings(toolchain)
        else:
            spelled.append(flag)
    return spelled


def _renamings(toolchain: Toolchain) -> list[str]:
    names = in_debug_information(toolchain)
    return [f"-fdebug-prefix-map={folder.as_posix()}={name}" for folder, name in names.items()]


def are_plain(flags: Sequence[str]) -> bool:
    return all(map(_PLAIN.fullmatch, flags))


def flag_file(lines: Sequence[str]) -> str:
    """A flag that stands for others, which would not come through a build system's quoting."""

    def write(folder: Path) -> None:
        (folder / "flags").write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))

    folder = made_once(codec.digest(list(lines)), write, what="flags that name a project's folder")
    return f"@{folder.as_posix()}/flags"
