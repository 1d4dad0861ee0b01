"""NVIDIA's compiler, with GCC on Linux and MSVC on Windows."""

import os
import re
from pathlib import Path

from gpuship.compat import libraries
from gpuship.compat.names import sm
from gpuship.compat.tables import numbers, table
from gpuship.compat.toolkits import toolkit_version
from gpuship.errors import ToolchainError
from gpuship.records.plan import Platform
from gpuship.toolchains.toolchain import Toolchain

# An installer's, a redistributable's, a wheel's and conda's; CUDA 13 moved its DLLs one folder down.
_LIBRARY_FOLDERS = {"linux": ("lib64", "lib", "targets/*/lib"), "windows": ("bin/x64", "bin/x86_64", "bin")}


def add(toolchain: Toolchain) -> None:
    platform, version = toolchain.platform, toolkit_version(toolchain.platform.toolkit)
    nvcc, root = _system(toolchain, version) if platform.system else _fetch(toolchain)
    toolchain.env |= {"CUDACXX": str(nvcc), "CUDA_PATH": str(root), "CUDA_HOME": str(root)}
    toolchain.env["CUDAARCHS"] = cmake_architectures(platform)
    toolchain.cmake["CMAKE_CUDA_ARCHITECTURES"] = cmake_architectures(platform)
    toolchain.run_env["NVCC_APPEND_FLAGS"] = " ".join(gencode_flags(platform))
    toolchain.roots.append(root)
    patterns = _LIBRARY_FOLDERS[platform.os]
    toolchain.library_folders += [folder for pattern in patterns for folder in sorted(root.glob(pattern))]
    toolchain.dialects["CUDA"] = "nvcc-msvc"
    if platform.os == "linux":
        _with_gcc(toolchain, version)


def toolkit_specs(toolchain: Toolchain, os_name: str) -> list[str]:
    """The compiler and its headers, without the large libraries."""
    version, request = toolkit_version(toolchain.platform.toolkit), toolchain.request
    extra = [spec for spec in request.libs if spec.startswith("cuda-")]
    extra += ["cuda-nvml-dev"] if "nvml" in request.cuda_libraries else []
    driver_stub = ["cuda-driver-dev"] if os_name == "linux" else []
    return list(dict.fromkeys([f"cuda-version={version}", "cuda-nvcc-impl", "cuda-cudart-dev", *extra, *driver_stub]))


def cmake_architectures(platform: Platform) -> str:
    return ";".join(sm(arch) if arch == platform.ptx else f"{sm(arch)}-real" for arch in platform.sass)


def gencode_flags(platform: Platform) -> list[str]:
    codes = [(arch, "sm") for arch in platform.sass] + ([(platform.ptx, "compute")] if platform.ptx else [])
    return [f"-gencode=arch=compute_{sm(arch)},code={kind}_{sm(arch)}" for arch, kind in codes]


def is_cuda_package(spec: str) -> bool:
    """These go into the toolkit's own prefix, where CMake looks for them."""
    name = re.sub(r"(-dev|-static)?([=<>!~ ].*)?$", "", spec)
    return name.startswith("cuda-") or any(name == family.conda for family in libraries.families())


def wanted_families(toolchain: Toolchain) -> list[libraries.LibraryFamily]:
    """NVIDIA's libraries, besides cudart, that the part's CMake files or `libs` name."""
    request = toolchain.request
    return [
        family
        for family in libraries.families()
        if family.conda
        and family.name != "cudart"
        and (family.name in request.cuda_libraries or any(spec.startswith(family.conda) for spec in request.libs))
    ]


def _fetch(toolchain: Toolchain) -> tuple[Path, Path]:
    specs = toolkit_specs(toolchain, toolchain.platform.os)
    specs += [f"{family.conda}-dev" for family in wanted_families(toolchain)]
    specs += filter(is_cuda_package, toolchain.request.libs)
    prefix = toolchain.fetch(list(dict.fromkeys(specs)))
    toolchain.versions["nvcc"] = prefix.version("cuda-nvcc-impl")
    root = prefix.path / "Library" if toolchain.platform.os == "windows" else prefix.path
    return toolchain.program("nvcc"), root


def _system(toolchain: Toolchain, version: str) -> tuple[Path, Path]:
    chosen = os.environ.get(f"CUDA_PATH_V{version.replace('.', '_')}") or os.environ.get("CUDA_PATH")
    toolchain.path += [Path(chosen, "bin")] if chosen else []
    nvcc = toolchain.program("nvcc", f"Install CUDA {version} and set CUDA_PATH, or remove `toolchains: system`.")
    found = re.search(r"release (\d+\.\d+), V([\d.]+)", toolchain.ask(nvcc, "--version"))
    if found is None or found[1] != version:
        raise ToolchainError(
            f"{nvcc} is CUDA {found[1] if found else 'of an unknown version'}, but the target is cuda-{version}.",
            f"Point CUDA_PATH at CUDA {version}, or remove `toolchains: system`.",
        )
    toolchain.versions["nvcc"] = found[2]
    if chosen:
        return nvcc, Path(chosen)
    # The nvcc on PATH may be a script, so ask it where it really is.
    here = re.search(r"_HERE_=(.+)", toolchain.ask(nvcc, "--dryrun", "-E", "-x", "cu", os.devnull))
    return nvcc, (Path(here[1].strip()) if here else nvcc.resolve().parent).parent


def _with_gcc(toolchain: Toolchain, version: str) -> None:
    newest, found = table("cuda")["toolkits"][version]["gcc"], toolchain.versions["gcc"]
    if numbers(found)[0] > newest:
        raise ToolchainError(
            f"CUDA {version} accepts GCC up to {newest}, and {toolchain.env['CXX']} is {found}.",
            f"Put GCC {newest} or older first on PATH, or remove `toolchains: system`.",
        )
    toolchain.compiler, toolchain.dialects["CUDA"] = "nvcc", "nvcc"
    toolchain.env |= {"CUDAHOSTCXX": toolchain.env["CXX"], "NVCC_CCBIN": toolchain.env["CXX"]}
    toolchain.flags["CUDA"].append(f"-Xcompiler=-march={toolchain.platform.cpu}")
    # nvcc's stub of the driver, for a program that links a library which needs it.
    for stubs in (folder / "stubs" for folder in toolchain.library_folders):
        toolchain.flags["LINK"] += [f"-Wl,-rpath-link,{stubs.parent}"] if (stubs / "libcuda.so").exists() else []
