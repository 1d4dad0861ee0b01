"""Windows CUDA from Linux: clang compiles for MinGW, with the Linux toolkit's ptxas and NVIDIA's Windows DLLs."""

import sys
from pathlib import Path

from gpuship.toolchains import cuda, nvidia_wheels
from gpuship.toolchains.toolchain import Dialect, Language, Toolchain

_ROOT_VARIABLES = ("CUDA_PATH", "CUDA_HOME", "CUDA_ROOT")
_CMAKE_ROOT_VARIABLES = ("CUDAToolkit_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDA_TOOLKIT_TARGET_DIR")  # two are FindCUDA's


def add_to_mingw(toolchain: Toolchain) -> None:
    from gpuship.toolchains.clang_kit import PYTHON_VARIABLE, Ingredients, windows_kit

    cuda.claim_libs(toolchain)
    # Off PATH, or its Linux binutils would shadow the builder's.
    clang = toolchain.fetch(["clangxx=22", "llvm-tools"], on_path=False)
    toolkit = toolchain.fetch(cuda.toolkit_specs(toolchain.request, driver_stub=True), on_path=False)
    wheels = nvidia_wheels.fetch_wanted(toolchain, "win_amd64")
    if not toolchain.toolbox.installs:
        return
    mingw = toolchain.roots[0].parents[2]  # its sysroot is PREFIX/TRIPLE/sysroot/usr
    kit = windows_kit(toolchain, Ingredients(mingw, clang, toolkit, wheels))

    toolchain.versions |= {"clang": clang.version("clangxx"), "ptxas": toolkit.version("cuda-nvcc-tools")}
    toolchain.env[PYTHON_VARIABLE] = sys.executable
    _use_as_toolkit(toolchain, kit)
    _use_as_compiler(toolchain, kit / "bin" / "nvcc")
    dll_folders = [dll.parent for wheel in wheels for dll in wheel.path.rglob("*.dll")]
    toolchain.library_folders += dict.fromkeys(dll_folders)


def is_release_lookup(specs: list[str]) -> bool:
    """Whether an entry in the lock only names the release of a wheel, and is never installed."""
    return specs[0].startswith("cuda-version") and not any("nvcc" in spec for spec in specs)


def _use_as_toolkit(toolchain: Toolchain, kit: Path) -> None:
    toolchain.toolkit = kit
    toolchain.roots.append(kit)
    toolchain.path.append(kit / "bin")
    toolchain.env |= dict.fromkeys(_ROOT_VARIABLES, str(kit))
    toolchain.cmake |= dict.fromkeys(_CMAKE_ROOT_VARIABLES, str(kit))
    # As on Linux, a plain `cc -lcublas` finds it.
    toolchain.link_flags.append(f"-B{toolchain.link_prefix}{kit / 'lib64'}")
    toolchain.add_c_and_cxx_flag(f"-idirafter{kit / 'include'}")


def _use_as_compiler(toolchain: Toolchain, nvcc: Path) -> None:
    architectures = cuda.cmake_architectures(toolchain.platform)
    toolchain.env |= {"CUDACXX": str(nvcc), "CUDAARCHS": architectures}
    toolchain.run_env["NVCC_APPEND_FLAGS"] = " ".join(cuda.gencode_flags(toolchain.platform))
    toolchain.cmake |= {
        "CMAKE_CUDA_ARCHITECTURES": architectures,
        "CMAKE_CUDA_COMPILER_TARGET": toolchain.port.triple,
        "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared",
    }
    toolchain.dialects[Language.CUDA] = Dialect.CLANG_FOR_NVCC
    toolchain.flags[Language.CUDA].append(f"-Xcompiler=-march={toolchain.platform.cpu}")
