"""The compile cache: ccache on this machine, and a shared store behind it."""

import os
import shlex
import shutil
import sys
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from gpuship.build import checked_cache, launcher, steady_cicc
from gpuship.compat.tables import numbers
from gpuship.host.files import cache_home
from gpuship.records import codec
from gpuship.toolchains import folder_names
from gpuship.toolchains.assemble import identity
from gpuship.toolchains.toolbox import toolchains_folder
from gpuship.toolchains.toolchain import Toolchain

STATISTICS = ".ccache-calls"  # in a part's build tree
TIMES_LOG = "programs/compile-times"  # in a part's folder
TIMES_FOLDER = "times"  # in ccache's

_FIRST_GCC_WITH_MACRO_MAP = (8,)
_HEADER_SUFFIXES = ("", ".cuh", ".def", ".h", ".h++", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc")


def ccache_folder() -> Path:
    return Path(os.environ.get("CCACHE_DIR") or cache_home() / "ccache").absolute()


@dataclass(frozen=True)
class Handover:
    """The folders of cache entries that pass between a part's shards and its last job."""

    received: tuple[Path, ...] = ()
    to_send: Path | None = None

    @property
    def folders(self) -> list[Path]:
        return [*self.received, *filter(None, [self.to_send])]

    def added_to(self, env: dict[str, str]) -> dict[str, str]:
        """They come before a shared cache, which is further away."""
        storages = [f"{folder.as_uri()}|read-only" for folder in self.received]
        added = {}
        if self.to_send:
            storages.append(self.to_send.as_uri())
            added["CCACHE_RESHARE"] = "1"  # also what this machine had compiled before
        if storages:
            added["CCACHE_REMOTE_STORAGE"] = " ".join([*storages, env.get("CCACHE_REMOTE_STORAGE", "")]).strip()
        return env | added


class CompileCache:
    def __init__(self, root: Path, shared: str | None, cleanup: ExitStack) -> None:
        """`root` is the config's folder, and `shared` is the config's `cache`."""
        self._root = root
        self._shared = shared
        self._cleanup = cleanup
        self._remote_storage: str | None = None
        self._mutex = threading.Lock()

    def checked_env(self, toolchain: Toolchain, source: Path, folder: Path, scratch: Path) -> dict[str, str]:
        """For an observed build. Its `ccache` is checked_cache.py, whether we call it or the project does."""
        env = self._env(toolchain, source, folder)
        ccache = shutil.which("ccache", path=toolchain.search_path)
        if ccache is None:
            return env
        places = [str(scratch), str(toolchains_folder()), str(self._base_folder(source))]
        programs = folder / "programs"  # CMake would search the folder that holds a `bin`
        if os.pathsep in str(programs):  # PATH could not hold it
            programs = scratch / "bin"
        script = checked_cache.__file__
        _write_program(programs / "ccache", [script, checked_cache.CACHE, *places, ccache])
        _write_program(programs / checked_cache.COMPILE_PROGRAM, [script, checked_cache.COMPILE, *places])
        if not toolchain.platform.system:  # only the nvcc that we fetch is known to take a prefix for cicc
            _write_program(programs / steady_cicc.PROGRAM, [steady_cicc.__file__])
            env[launcher.CICC_VARIABLE] = steady_cicc.PROGRAM
        (folder / TIMES_LOG).parent.mkdir(exist_ok=True)
        env[checked_cache.TIMES_VARIABLE] = str(folder / TIMES_LOG)
        if toolchain.platform.symbols:
            env |= _nvcc_renamings(toolchain, folder)
        return env | {"PATH": os.pathsep.join([str(programs), toolchain.search_path])}

    def unchecked_env(self, toolchain: Toolchain, source: Path, folder: Path, names: Iterable[str]) -> dict[str, str]:
        """For an unobserved build. A new header may hide an old one, so the headers' names are in the key."""
        headers = sorted(name for name in names if Path(name).suffix.lower() in _HEADER_SUFFIXES)
        unseen = []
        if nvcc_flags := toolchain.run_env.get("NVCC_APPEND_FLAGS"):  # as in checked_cache.py, for every file
            unseen = [nvcc_flags, str(folder)]
        key = codec.digest([identity(toolchain), headers, unseen])
        return self._env(toolchain, source, folder) | {"CCACHE_COMPILERCHECK": f"string:{key}"}

    def _env(self, toolchain: Toolchain, source: Path, folder: Path) -> dict[str, str]:
        env = {
            "CCACHE_DIR": _for_ccache(ccache_folder()),
            "CCACHE_BASEDIR": _for_ccache(self._base_folder(source)),
            "CCACHE_COMPILERCHECK": f"string:{identity(toolchain)}",
            "CCACHE_DEPEND": "1",  # a miss then costs no extra run of the preprocessor
            "CCACHE_SLOPPINESS": "include_file_ctime,locale",
            "CCACHE_STATSLOG": _for_ccache(folder / "build" / STATISTICS),
        }
        if _renames_in_macros(toolchain):
            env[launcher.BASE_VARIABLE] = str(self._base_folder(source))
        if self._shared:
            env["CCACHE_REMOTE_STORAGE"] = self._serve(self._shared)
            env["CCACHE_RESHARE"] = "1"  # passes on what this machine compiled before the cache was shared
        return env

    def _base_folder(self, source: Path) -> Path:
        """ccache makes every path under this folder relative, so it should hold both the source and the build."""
        if self._root.drive != source.drive:
            return self._root
        common = Path(os.path.commonpath([self._root, source]))
        if common == common.parent:
            # Under the file system's root, the toolchain's own headers would get paths that depend on the checkout's.
            common = self._root
        while os.pathsep in str(common):  # ccache would take it for a list
            common = common.parent
        return common

    def _serve(self, location: str) -> str:
        """The server starts with the first build that needs it."""
        from gpuship.build.cache_server import serving

        with self._mutex:
            if self._remote_storage is None:
                self._remote_storage = self._cleanup.enter_context(serving(location))
            return self._remote_storage


def _renames_in_macros(toolchain: Toolchain) -> bool:
    gcc = toolchain.versions.get("gcc")
    return gcc is None or numbers(gcc) >= _FIRST_GCC_WITH_MACRO_MAP


def _nvcc_renamings(toolchain: Toolchain, folder: Path) -> dict[str, str]:
    """ccache knows GCC's flags that rename folders, but not behind -Xcompiler. So the key gets the new names."""
    flags = [f"-Xcompiler={flag}" for flag in folder_names.gnu_flags(toolchain)]
    flags += [flag.replace(toolchains_folder().as_posix(), launcher.LINK) for flag in flags]
    names = sorted(folder_names.in_debug_information(toolchain).values())
    return {
        "CCACHE_IGNOREOPTIONS": _for_ccache(" ".join(flag for flag in flags if " " not in flag)),
        checked_cache.RENAMED_VARIABLE: codec.digest([folder.name, list(dict.fromkeys(names))]),
    }


def _for_ccache(setting: Path | str) -> str:
    """It expands variables in its settings."""
    return str(setting).replace("$", "$$")


def _write_program(path: Path, arguments: list[str]) -> None:
    """A script, because a project and ccache each want one word to call."""
    command = shlex.join([sys.executable, "-I", "-S", *arguments])
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))
    path.chmod(0o755)
