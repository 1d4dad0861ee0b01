"""Spares CMake the search for those of NVIDIA's libraries that a fetched toolkit lacks and the project never names.

FindCUDAToolkit searches twice for each of some sixty libraries. Each search resolves every folder anew against every
root in CMAKE_FIND_ROOT_PATH, which makes over a million stops under the tracer.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpuship.build.job import Job
from gpuship.toolchains.toolchain import Language

_SCRIPT_ENDINGS = ("CMakeLists.txt", ".cmake")
_LIBRARY_ENDINGS = (".so", ".a", ".lib")
_PRESETS = ".absent-libraries"  # in the build folder
_FALSE = "IGNORE"  # CMake searches again for a NOTFOUND, and would link an empty value without an error

_NPP_PARTS = ("c", "ial", "icc", "icom", "idei", "if", "ig", "im", "ist", "isu", "itc", "s")


def _with_static(*names: str) -> list[str]:
    return [*names, *(f"{name}_static" for name in names)]


# FindCUDAToolkit's names, by a word that their files' names have too. Any other library is searched for as usual.
_FAMILIES = {
    "cublas": _with_static("cublas", "cublasLt"),
    "cudla": ["cudla"],
    "cufft": [*_with_static("cufft", "cufftw"), "cufft_static_nocallback"],
    "cufile": _with_static("cuFile", "cuFile_rdma"),
    "cufilt": ["cufilt"],
    "curand": _with_static("curand"),
    "cusolver": _with_static("cusolver"),
    "cusparse": _with_static("cusparse"),
    "lapack_static": ["cusolver_lapack_static"],
    "metis_static": ["cusolver_metis_static"],
    "npp": _with_static(*(f"npp{part}" for part in _NPP_PARTS)),
    "nvfatbin": _with_static("nvfatbin"),
    # No toolkit has nvgraph any more. So the search for it lists every folder, and the tracer sees what is there.
    "nvgraph": ["nvgraph_static"],
    "nvjitlink": _with_static("nvJitLink"),
    "nvjpeg": _with_static("nvjpeg"),
    "nvrtc": _with_static("nvrtc", "nvrtc_builtins"),
    "nvtoolsext": ["nvToolsExt"],
}


def expected(job: Job, prefixes: Iterable[Path]) -> set[str]:
    """The families of which there is no sign before the configure step."""
    is_searched_in_roots = job.toolchain.has_sysroot and Language.CUDA in job.toolchain.dialects
    if not (is_searched_in_roots and job.observer.traces):
        return set()
    paths = [job.source / name for name in job.tree.entries]
    for prefix in prefixes:
        paths += _files_in(prefix)
    return set(_FAMILIES) - _families_in(paths)


def cmake_arguments(job: Job, families: set[str]) -> list[str]:
    """A file, since CMake warns of each -D that a project does not use."""
    if not families:
        return []
    names = [name for family in sorted(families) for name in _FAMILIES[family]]
    presets = job.build / _PRESETS
    presets.write_text("".join(f'set(CUDA_{name}_LIBRARY {_FALSE} CACHE FILEPATH "")\n' for name in names))
    return ["-C", str(presets)]


def any_turned_up(job: Job, families: set[str]) -> bool:
    """After the configure step, which may have downloaded a library, or looked where nobody expected."""
    if not families:
        return False
    seen = job.observer.sightings
    paths = [*map(Path, seen.opened), *_files_in(job.build)]
    for folder, names in seen.listings.items():
        paths += [Path(folder, name) for name in names]
    return not seen.is_whole or not families.isdisjoint(_families_in(paths))


def _families_in(paths: list[Path]) -> set[str]:
    """Those that a library is named for, or that a CMake script mentions."""
    libraries = [path.name for path in paths if path.name.endswith(_LIBRARY_ENDINGS)]
    scripts = [_text_of(path) for path in paths if path.name.endswith(_SCRIPT_ENDINGS)]
    text = "\n".join(libraries + scripts).lower()
    return {family for family in _FAMILIES if family in text}


def _text_of(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:  # so CMake could not read it either
        return ""


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in names)
