"""Builds a Meson project as it is."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuship.build.job import Job
from gpuship.build.system import HasFile
from gpuship.errors import ConfigError
from gpuship.host.machine import host_arch, host_os
from gpuship.records.plan import Recipe
from gpuship.toolchains import folder_names
from gpuship.toolchains.toolchain import Step

_COMPILER_VARIABLES = {"c": "CC", "cpp": "CXX"}
_FLAG_VARIABLES = {"c_args": "CFLAGS", "cpp_args": "CXXFLAGS", "c_link_args": "LDFLAGS", "cpp_link_args": "LDFLAGS"}


class Meson:
    programs: tuple[str, ...] = ("meson", "ninja")
    packages: tuple[str, ...] = ("meson", "pkg-config")
    toolchain_steps: tuple[Step, ...] = (folder_names.add_to_macros,)
    writes_to_source = False
    how_to_ship = "Give the Meson project's targets `install: true`, or name them in `files`."

    def claims(self, recipe: Recipe, has_file: HasFile) -> bool:
        if recipe.meson is not None:
            return True
        if recipe.cmake or recipe.cmake_targets or recipe.preset:
            return False
        return has_file("meson.build") and not has_file("CMakeLists.txt")

    def build(self, job: Job) -> None:
        env = job.with_part_env(job.toolchain.flag_variables | job.toolchain.run_env)
        _configure(job, env)
        with job.budget.parallel(joins=False) as job_limits:
            job.run(["ninja", f"-j{job.budget.jobs}"], job.build, env | job_limits)
        if not job.part.recipe.files:
            job.run(["meson", "install", "--no-rebuild"], job.build, env)


def _configure(job: Job, env: Mapping[str, str]) -> None:
    root = job.source / job.part.recipe.dir
    if not (root / "meson.build").is_file():
        raise ConfigError(f"The part {job.part.name} has no {root / 'meson.build'}.", "Set its `source` or `dir`.")
    options = [f"-D{name}={value}" for name, value in _options(job, env).items()]
    with job.budget.slot():
        job.run(["meson", "setup", str(job.build), str(root), _machine_argument(job), *options], job.build, env)


def _options(job: Job, env: Mapping[str, str]) -> dict[str, str]:
    """Meson ignores CFLAGS once c_args is set, so the toolchain's flags go in front of the part's."""
    options = {"buildtype": "release", "prefix": job.out.as_posix(), "libdir": "lib"}
    for name, text in (job.part.recipe.meson or {}).items():
        if name in _FLAG_VARIABLES:
            options[name] = f"{env[_FLAG_VARIABLES[name]]} {job.fill_flags(text)}"
        else:
            options[name] = job.fill(text)
    return options


def _machine_argument(job: Job) -> str:
    """Writes the file that describes the target."""
    platform = job.part.platform
    lines = ["[binaries]", *(f"{name} = {_array(words)}" for name, words in _binaries(job).items())]
    kind = "native"
    if (platform.os, platform.arch) != (host_os(), host_arch()):
        kind = "cross"
        machine = {"system": platform.os, "cpu_family": platform.arch, "cpu": platform.arch, "endian": "little"}
        lines += ["[host_machine]", *(f"{name} = {_string(value)}" for name, value in machine.items())]
    file = job.build / "target.ini"
    file.write_text("\n".join(lines) + "\n", "utf-8")
    return f"--{kind}-file={file}"


def _binaries(job: Job) -> dict[str, list[str]]:
    """In a cross build Meson takes none from PATH."""

    def found(program: str) -> list[str]:
        path = shutil.which(program, path=job.env["PATH"])
        return [path] if path else []

    binaries = {"pkg-config": found("pkg-config"), "cmake": found("cmake")}
    env = {**job.env, **job.with_part_env({})}
    for language, variable in _COMPILER_VARIABLES.items():
        if variable not in job.part.recipe.env:  # or else Meson reads it, and it may be several words
            binaries[language] = [*found("ccache"), env[variable]]
    if resource_compiler := job.toolchain.cmake.get("CMAKE_RC_COMPILER"):
        binaries["windres"] = [resource_compiler]
    if job.toolchain.strip:
        binaries["strip"] = [str(job.toolchain.strip)]
    return {name: words for name, words in binaries.items() if words}


def _array(words: Sequence[str]) -> str:
    return f"[{', '.join(_string(Path(word).as_posix()) for word in words)}]"


def _string(text: str) -> str:
    """A machine file has no escapes, and three quotes may hold one."""
    return f"'''{text}'''"
