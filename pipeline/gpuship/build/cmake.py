"""Builds a CMake project as it is."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from gpuship.build import launcher
from gpuship.build.job import Job
from gpuship.compat.tables import numbers
from gpuship.errors import ConfigError
from gpuship.host.files import cache_home

_FLAG_VARIABLES = {"C": "CFLAGS", "CXX": "CXXFLAGS", "CUDA": "CUDAFLAGS", "LINK": "LDFLAGS"}
_FLAG_SETTINGS = {
    **{f"CMAKE_{language}_FLAGS": language for language in ("C", "CXX", "CUDA")},
    **{f"CMAKE_{kind}_LINKER_FLAGS": "LINK" for kind in ("EXE", "SHARED", "MODULE")},
}
_JOBSERVER_NINJA = (1, 13)


def flag_variables(job: Job) -> dict[str, str]:
    return {name: _joined(job.toolchain.flags[language]) for language, name in _FLAG_VARIABLES.items()}


def build_with_cmake(job: Job, ccache: Path | None, cache_env: Mapping[str, str]) -> None:
    recipe, root = job.part.recipe, job.source / job.part.recipe.dir
    if not (root / "CMakeLists.txt").is_file():
        raise ConfigError(
            f"The part {job.part.name} has no {root / 'CMakeLists.txt'}.",
            "Set its `source` or `dir`, or give it `run`.",
        )
    link = job.build / launcher.LINK
    if sys.platform != "win32" and not job.part.platform.system:
        link.unlink(missing_ok=True)
        link.symlink_to(cache_home() / "toolchains")
    env = {**cache_env, **job.own_env(flag_variables(job))}
    definitions = [f"-D{name}={value}" for name, value in settings(job, ccache).items()]
    with job.budget.slot():
        job.run(["cmake", "-S", str(root), "-B", str(job.build), "-G", "Ninja", *definitions], job.build, env)
    targets = ["--target", *recipe.cmake_targets] if recipe.cmake_targets else []
    with job.budget.parallel(joins=numbers(job.toolchain.versions["ninja"]) >= _JOBSERVER_NINJA) as jobs:
        job.run(["cmake", "--build", str(job.build), *targets], job.build, env | jobs)
    if not recipe.files:
        job.run(["cmake", "--install", str(job.build)], job.build, env)


def settings(job: Job, ccache: Path | None) -> dict[str, str]:
    toolchain = job.toolchain
    prefixes = [job.workspace.out(need.id) for need in job.part.all_needs] + toolchain.roots
    ours = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": job.out.as_posix(),
        "CMAKE_INSTALL_LIBDIR": "lib",
        "CMAKE_PREFIX_PATH": _cmake_list(prefixes),
        "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # or CMake 4 refuses older projects
        **toolchain.cmake,
    }
    if not job.part.platform.system and toolchain.compiler != "msvc":
        # The builder's own libraries are for another glibc, or another OS.
        ours["CMAKE_FIND_ROOT_PATH"] = _cmake_list([*prefixes, job.source, job.build])
        ours |= {f"CMAKE_FIND_ROOT_PATH_MODE_{kind}": "ONLY" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")}
        ours["CMAKE_FIND_ROOT_PATH_MODE_PROGRAM"] = "NEVER"
    for language, dialect in toolchain.dialects.items():
        words: list[Path | str] = [Path(sys.executable), "-I", "-S", Path(launcher.__file__), dialect, ccache or "-"]
        ours[f"CMAKE_{language}_COMPILER_LAUNCHER"] = _cmake_list([*words, cache_home() / "toolchains"])
    for name, text in job.part.recipe.cmake.items():
        kind = _FLAG_SETTINGS.get(name)
        ours[name] = f"{_joined(toolchain.flags[kind])} {job.fill_flags(text)}" if kind else job.fill(text)
    return ours


def _cmake_list(items: list[Path] | list[Path | str]) -> str:
    return ";".join(item.as_posix() if isinstance(item, os.PathLike) else item for item in items)


def _joined(flags: list[str]) -> str:
    return " ".join(f'"{flag}"' if " " in flag else flag for flag in flags)
