"""NVIDIA's compiler, with GCC on Linux and MSVC on Windows."""

import os
import re
from pathlib import Path

from gpuship.compat.names import sm
from gpuship.compat.systems import system_of
from gpuship.compat.tables import numbers
from gpuship.compat.toolkits import toolkit_version
from gpuship.compat.vendors.nvidia import Nvidia
from gpuship.errors import ToolchainError
from gpuship.records.machine import Os
from gpuship.records.plan import Platform
from gpuship.toolchains import cuda
from gpuship.toolchains.toolchain import Dialect, Language, Toolchain

# An installer's, a redistributable's, a wheel's and conda's; CUDA 13 moved its DLLs one folder down.
_LIBRARY_FOLDERS = {Os.LINUX: ("lib64", "lib", "targets/*/lib"), Os.WINDOWS: ("bin/x64", "bin/x86_64", "bin")}


def add_to_gcc(toolchain: Toolchain) -> None:
    _add(toolchain, Dialect.NVCC)
    _check_gcc(toolchain)
    toolchain.env |= {"CUDAHOSTCXX": toolchain.env["CXX"], "NVCC_CCBIN": toolchain.env["CXX"]}
    toolchain.flags[Language.CUDA].append(f"-Xcompiler=-march={toolchain.platform.cpu}")
    # For a program that links a library which needs the toolkit's. Their folder is the one with the driver's stub.
    for folder in toolchain.library_folders:
        if (folder / "stubs" / "libcuda.so").exists():
            toolchain.link_flags.append(f"-Wl,-rpath-link,{folder}")


def add_to_msvc(toolchain: Toolchain) -> None:
    _add(toolchain, Dialect.NVCC_WITH_MSVC)


def _add(toolchain: Toolchain, dialect: Dialect) -> None:
    platform = toolchain.platform
    if platform.system:
        nvcc, root = _find_installed(toolchain)
    else:
        nvcc, root = _fetch(toolchain)
    architectures = cuda.cmake_architectures(platform)
    toolchain.env |= {"CUDACXX": str(nvcc), "CUDA_PATH": str(root), "CUDA_HOME": str(root), "CUDAARCHS": architectures}
    toolchain.cmake["CMAKE_CUDA_ARCHITECTURES"] = architectures
    toolchain.run_env["NVCC_APPEND_FLAGS"] = " ".join(_gencode_flags(platform))
    toolchain.dialects[Language.CUDA] = dialect
    toolchain.roots.append(root)
    for pattern in _LIBRARY_FOLDERS[platform.os]:
        toolchain.library_folders += sorted(root.glob(pattern))


def _gencode_flags(platform: Platform) -> list[str]:
    flags = [f"-gencode=arch=compute_{sm(arch)},code=sm_{sm(arch)}" for arch in platform.sass]
    if platform.ptx:
        flags.append(f"-gencode=arch=compute_{sm(platform.ptx)},code=compute_{sm(platform.ptx)}")
    return flags


def _fetch(toolchain: Toolchain) -> tuple[Path, Path]:
    """nvcc, and the toolkit's root."""
    platform = toolchain.platform
    cuda.claim_libs(toolchain)
    specs = cuda.toolkit_specs(toolchain.request, driver_stub=platform.os == Os.LINUX)
    specs += [f"{family.conda}-dev" for family in cuda.wanted_families(toolchain.request)]
    specs += toolchain.toolkit_libs
    prefix = toolchain.fetch(list(dict.fromkeys(specs)))
    toolchain.versions["nvcc"] = prefix.version("cuda-nvcc-impl")
    return toolchain.program("nvcc"), prefix.path / system_of(platform.os).conda_root


def _find_installed(toolchain: Toolchain) -> tuple[Path, Path]:
    """nvcc, and the toolkit's root."""
    version = toolkit_version(toolchain.platform.toolkit)
    named_root = os.environ.get(f"CUDA_PATH_V{version.replace('.', '_')}") or os.environ.get("CUDA_PATH")
    if named_root:
        toolchain.path.append(Path(named_root, "bin"))
    nvcc = toolchain.program("nvcc", f"Install CUDA {version} and set CUDA_PATH, or remove `toolchains: system`.")
    toolchain.versions["nvcc"] = _checked_version(toolchain, nvcc, version)
    if named_root:
        return nvcc, Path(named_root)
    return nvcc, _real_folder(toolchain, nvcc).parent


def _checked_version(toolchain: Toolchain, nvcc: Path, wanted: str) -> str:
    """nvcc's full version, if it is of the wanted release."""
    said = re.search(r"release (?P<release>\d+\.\d+), V(?P<full>[\d.]+)", toolchain.ask(nvcc, "--version"))
    if said and said["release"] == wanted:
        return said["full"]
    release = said["release"] if said else "of an unknown version"
    raise ToolchainError(
        f"{nvcc} is CUDA {release}, but the target is cuda-{wanted}.",
        f"Point CUDA_PATH at CUDA {wanted}, or remove `toolchains: system`.",
    )


def _real_folder(toolchain: Toolchain, nvcc: Path) -> Path:
    """The nvcc on PATH may be a script, so it is asked where it really is."""
    dry_run = toolchain.ask(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull)
    if here := re.search(r"_HERE_=(.+)", dry_run):
        return Path(here[1].strip())
    return nvcc.resolve().parent


def _check_gcc(toolchain: Toolchain) -> None:
    version = toolkit_version(toolchain.platform.toolkit)
    newest = Nvidia().newest_gcc(version)
    found = toolchain.versions["gcc"]
    if numbers(found)[0] > newest:
        raise ToolchainError(
            f"CUDA {version} accepts GCC up to {newest}, and {toolchain.env['CXX']} is {found}.",
            f"Put GCC {newest} or older first on PATH, or remove `toolchains: system`.",
        )
