"""Lays out what clang and CMake take for a Windows CUDA toolkit, from the Linux toolkit and NVIDIA's Windows wheels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gpuship.binaries.read import read_binary
from gpuship.host.files import write_atomically
from gpuship.records import codec
from gpuship.toolchains.toolbox import Prefix, made_once
from gpuship.toolchains.toolchain import Toolchain
from gpuship.version import module_digest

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
_EMPTY_ARCHIVE = b"!<arch>\n"


@dataclass(frozen=True)
class _DriverLibrary:
    """No wheel has the driver's DLLs, so their functions are read from their headers."""

    name: str
    dll: str
    function_prefix: str


_DRIVER_LIBRARIES = (_DriverLibrary("cuda", "nvcuda.dll", "cu"), _DriverLibrary("nvml", "nvml.dll", "nvml"))


def windows_kit(toolchain: Toolchain, clang: Prefix, toolkit: Prefix, wheels: list[Prefix]) -> Path:
    def make(kit: Path) -> None:
        for folder in ("bin", "include", "lib64"):
            (kit / folder).mkdir(parents=True)
        _add_programs(kit, toolkit)
        _add_headers(kit, toolkit, wheels)
        _add_import_libraries(kit, toolchain, clang, wheels)

    digest = codec.digest([module_digest(__name__), clang.pins, toolkit.pins, [wheel.pins for wheel in wheels]])
    return made_once(digest, make, what=f"CUDA {toolkit.version('cuda-version')} kit for Windows")


def _add_programs(kit: Path, toolkit: Prefix) -> None:
    for name in ("bin/ptxas", "bin/fatbinary", "bin/nvlink", "nvvm"):
        (kit / name).symlink_to(toolkit.path / name)
    # CMake runs nvcc only to learn the toolkit's version.
    version = toolkit.version("cuda-nvcc-tools")
    release = version.rpartition(".")[0]
    nvcc = kit / "bin" / "nvcc"
    nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{version}'\n")
    nvcc.chmod(0o755)


def _add_headers(kit: Path, toolkit: Prefix, wheels: list[Prefix]) -> None:
    folders = list(toolkit.path.glob("targets/*/include"))
    for wheel in wheels:
        folders += wheel.path.glob("*/*/include")
    for folder in folders:
        for header in sorted(folder.iterdir()):
            link = kit / "include" / header.name
            if not link.exists():
                link.symlink_to(header)
    for name, text in _SHIMS.items():
        write_atomically(kit / name, text.encode())


def _add_import_libraries(kit: Path, toolchain: Toolchain, clang: Prefix, wheels: list[Prefix]) -> None:
    def make(name: str, dll: str, functions: Iterable[str]) -> None:
        definition = kit / "lib64" / f"{name}.def"
        definition.write_text("\n".join([f"LIBRARY {dll}", "EXPORTS", *sorted(functions), ""]))
        library = definition.with_suffix(".lib")
        toolchain.ask(clang.path / "bin" / "llvm-dlltool", "-m", "i386:x86-64", "-d", definition, "-l", library)

    for wheel in wheels:
        for dll in sorted(wheel.path.rglob("*.dll")):
            for name in _link_names(dll):
                make(name, dll.name, _named_exports(dll))
    for driver in _DRIVER_LIBRARIES:
        header = kit / "include" / f"{driver.name}.h"
        if header.exists():
            functions = re.findall(rf"\b{driver.function_prefix}[A-Z]\w+", header.read_text(errors="replace"))
            make(driver.name, driver.dll, set(functions))
    (kit / "lib64" / "cudadevrt.lib").write_bytes(_EMPTY_ARCHIVE)  # CMake always links it


def _link_names(dll: Path) -> list[str]:
    """What a project calls the DLL: cublas64_12.dll is cublas."""
    name = re.sub(r"(64)?_[\d_]+$", "", dll.stem)
    if name == "cudart":
        # NVIDIA's static runtime holds MSVC objects, so a project that asks for it gets the DLL.
        return ["cudart", "cudart_static"]
    return [name]


def _named_exports(dll: Path) -> list[str]:
    binary = read_binary(dll)
    if binary is None:
        return []
    return [symbol for symbol in binary.exports if not symbol.startswith("#")]  # "#7" is an ordinal
