"""Windows CUDA from Linux: clang compiles for MinGW, with the Linux toolkit's ptxas and NVIDIA's Windows DLLs."""

import re
from collections.abc import Iterable
from pathlib import Path

from gpuship.binaries.read import read_binary
from gpuship.compat import libraries
from gpuship.compat.toolkits import toolkit_version
from gpuship.host.files import write_atomically
from gpuship.records import codec
from gpuship.toolchains import mingw, nvcc
from gpuship.toolchains.toolbox import Prefix, host_platform, made_once
from gpuship.toolchains.toolchain import Toolchain
from gpuship.version import __version__

# NVIDIA's header takes _WIN32 to mean MSVC, and then defines what MinGW's headers already have.
_MATH_SHIM = """\
#if !defined(GPUSHIP_ISINF) && defined(__CUDA__)
#define GPUSHIP_ISINF
static inline __attribute__((host)) int __isinf(double x) { return __builtin_isinf(x); }
#endif
#pragma push_macro("_WIN32")
#undef _WIN32
#include_next <crt/math_functions.hpp>
#pragma pop_macro("_WIN32")
"""
# In the GPU's pass clang denies having the host's builtins, yet refuses <windows.h>'s definitions of them.
_INTRINSICS_SHIM = """\
#pragma push_macro("__has_builtin")
#ifdef __CUDA_ARCH__
#undef __has_builtin
#define __has_builtin(name) 1
#endif
#include_next <psdk_inc/intrin-impl.h>
#pragma pop_macro("__has_builtin")
"""
_SHIMS = {
    "shim/crt/math_functions.hpp": _MATH_SHIM,
    "shim/psdk_inc/intrin-impl.h": _INTRINSICS_SHIM,
    "fallback/curand_mtgp32_kernel.h": "",  # clang always includes it
}


def add(toolchain: Toolchain) -> None:
    mingw.add(toolchain)
    version = toolkit_version(toolchain.platform.toolkit)
    # Off PATH, or its Linux binutils would shadow the builder's.
    clang = toolchain.fetch(["clangxx=22", "llvm-tools"], on_path=False)
    toolkit = toolchain.fetch(nvcc.toolkit_specs(toolchain, "linux"), on_path=False)
    cudart = next(family for family in libraries.families() if family.name == "cudart")
    wheels = [_wheel(toolchain, family, version) for family in (cudart, *nvcc.wanted_families(toolchain))]
    digest = codec.digest([__version__, _SHIMS, toolkit.pins, [wheel.pins for wheel in wheels]])
    kit = made_once(digest, lambda folder: _make_kit(folder, toolchain, clang, toolkit, wheels))
    toolchain.compiler, toolchain.dialects["CUDA"] = "clang", "clang"
    toolchain.versions |= {"clang": clang.version("clangxx"), "ptxas": toolkit.version("cuda-nvcc-tools")}
    toolchain.roots.append(kit)
    toolchain.library_folders += dict.fromkeys(dll.parent for wheel in wheels for dll in wheel.path.rglob("*.dll"))
    toolchain.env |= {"CUDACXX": str(clang.path / "bin" / "clang++"), "CUDA_PATH": str(kit)}
    toolchain.cmake |= {
        "CMAKE_CUDA_ARCHITECTURES": nvcc.cmake_architectures(toolchain.platform),
        "CMAKE_CUDA_COMPILER_TARGET": mingw.TRIPLE,
        "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared",
        "CUDAToolkit_ROOT": str(kit),
    }
    system = toolchain.roots[0]  # MinGW's headers and libraries, which conda keeps where clang does not look
    toolchain.flags["CUDA"] += [
        *(f"--sysroot={system.parents[2]}", f"-idirafter{system}/include", f"-B{system}/lib", f"-L{system}/lib"),
        *(f"-isystem{kit}/shim", f"-idirafter{kit}/fallback", f"-march={toolchain.platform.cpu}"),
        *("--no-offload-new-driver", "-U__ELF__", "-Wno-unknown-cuda-version", "-Qunused-arguments"),
        "-femulated-tls",  # as GCC's libstdc++ for MinGW does
    ]


def _wheel(toolchain: Toolchain, family: libraries.LibraryFamily, version: str) -> Prefix:
    """conda-forge says which release of a library belongs to a toolkit; NVIDIA's wheel has its Windows DLLs."""
    request, pins = toolchain.toolbox.solve([f"cuda-version={version}", str(family.conda)], host_platform())
    release = next(pin.version for pin in pins if pin.name == family.conda)
    major = version.partition(".")[0]
    name = f"{family.wheel}-cu{major}" if int(major) < 13 else str(family.wheel)
    wheel = toolchain.toolbox.package(name, release, "win_amd64")
    toolchain.requests += [request, wheel.request]
    return wheel


def _make_kit(kit: Path, toolchain: Toolchain, clang: Prefix, toolkit: Prefix, wheels: list[Prefix]) -> None:
    """Lays out what clang and CMake take for a Windows toolkit."""
    for folder in ("bin", "include", "lib64"):
        (kit / folder).mkdir(parents=True)
    for tool in ("bin/ptxas", "bin/fatbinary", "bin/nvlink", "nvvm"):
        (kit / tool).symlink_to(toolkit.path / tool)
    includes = [*toolkit.path.glob("targets/*/include"), *(path for w in wheels for path in w.path.glob("*/*/include"))]
    for header in (header for folder in includes for header in sorted(folder.iterdir())):
        if not (kit / "include" / header.name).exists():
            (kit / "include" / header.name).symlink_to(header)
    for name, text in _SHIMS.items():
        write_atomically(kit / name, text.encode())
    release = toolkit.version("cuda-nvcc-tools")
    (kit / "bin" / "nvcc").write_text(
        f"#!/bin/sh\necho 'Cuda compilation tools, release {release.rpartition('.')[0]}, V{release}'\n"
    )
    (kit / "bin" / "nvcc").chmod(0o755)
    _make_import_libraries(kit, toolchain, clang, wheels)


def _make_import_libraries(kit: Path, toolchain: Toolchain, clang: Prefix, wheels: list[Prefix]) -> None:
    def make(name: str, dll: str, functions: Iterable[str]) -> None:
        definition = kit / "lib64" / f"{name}.def"
        definition.write_text("\n".join([f"LIBRARY {dll}", "EXPORTS", *sorted(functions), ""]))
        library = definition.with_suffix(".lib")
        toolchain.ask(clang.path / "bin" / "llvm-dlltool", "-m", "i386:x86-64", "-d", definition, "-l", library)

    for dll in (dll for wheel in wheels for dll in sorted(wheel.path.rglob("*.dll"))):
        binary = read_binary(dll)
        name = re.sub(r"(64)?_[\d_]+$", "", dll.stem)
        # NVIDIA's static runtime holds MSVC objects, so a project that asks for it gets the DLL.
        for alias in ("cudart", "cudart_static") if name == "cudart" else (name,):
            make(alias, dll.name, (symbol for symbol in (binary.exports if binary else ()) if symbol[0] != "#"))
    for name, driver_dll, prefix in (("cuda", "nvcuda.dll", "cu"), ("nvml", "nvml.dll", "nvml")):
        if (header := kit / "include" / f"{name}.h").exists():
            make(name, driver_dll, set(re.findall(rf"\b{prefix}[A-Z]\w+", header.read_text(errors="replace"))))
    (kit / "lib64" / "cudadevrt.lib").write_bytes(b"!<arch>\n")
