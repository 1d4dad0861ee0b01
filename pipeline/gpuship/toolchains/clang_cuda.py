"""Windows CUDA from Linux: clang compiles for MinGW, with the Linux toolkit's ptxas and NVIDIA's Windows DLLs."""

from pathlib import Path

from gpuship.compat import libraries
from gpuship.compat.libraries import LibraryFamily
from gpuship.compat.tables import numbers
from gpuship.compat.toolkits import toolkit_version
from gpuship.toolchains import cuda
from gpuship.toolchains.toolbox import Prefix, host_platform
from gpuship.toolchains.toolchain import Dialect, Language, Toolchain

_FIRST_WITH_PLAIN_WHEEL_NAMES = 13  # before it, a wheel's name ends in -cu12 or the like


def add_to_mingw(toolchain: Toolchain) -> None:
    from gpuship.toolchains.clang_kit import windows_kit

    cuda.claim_libs(toolchain)
    # Off PATH, or its Linux binutils would shadow the builder's.
    clang = toolchain.fetch(["clangxx=22", "llvm-tools"], on_path=False)
    toolkit = toolchain.fetch(cuda.toolkit_specs(toolchain.request, driver_stub=True), on_path=False)
    runtime = next(family for family in libraries.families() if family.name == cuda.RUNTIME)
    wheels = [_wheel(toolchain, family) for family in (runtime, *cuda.wanted_families(toolchain.request))]
    if not toolchain.toolbox.installs:
        return
    kit = windows_kit(toolchain, clang, toolkit, wheels)

    toolchain.versions |= {"clang": clang.version("clangxx"), "ptxas": toolkit.version("cuda-nvcc-tools")}
    toolchain.env |= {"CUDACXX": str(clang.path / "bin" / "clang++"), "CUDA_PATH": str(kit)}
    toolchain.cmake |= {
        "CMAKE_CUDA_ARCHITECTURES": cuda.cmake_architectures(toolchain.platform),
        "CMAKE_CUDA_COMPILER_TARGET": toolchain.port.triple,
        "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared",
        "CUDAToolkit_ROOT": str(kit),
    }
    toolchain.dialects[Language.CUDA] = Dialect.CLANG_FOR_NVCC
    toolchain.flags[Language.CUDA] += _flags(toolchain, kit)
    toolchain.roots.append(kit)
    dll_folders = [dll.parent for wheel in wheels for dll in wheel.path.rglob("*.dll")]
    toolchain.library_folders += dict.fromkeys(dll_folders)


def is_release_lookup(specs: list[str]) -> bool:
    """Whether an entry in the lock only names the release of a wheel, and is never installed."""
    return specs[0].startswith("cuda-version") and not any("nvcc" in spec for spec in specs)


def _flags(toolchain: Toolchain, kit: Path) -> list[str]:
    # MinGW's headers and libraries, which conda keeps where clang does not look: PREFIX/TRIPLE/sysroot/usr.
    mingw = toolchain.roots[0]
    mingw_prefix = mingw.parents[2]
    return [
        f"--sysroot={mingw_prefix}",
        f"-idirafter{mingw}/include",
        f"-B{mingw}/lib",
        f"-L{mingw}/lib",
        f"-isystem{kit}/shim",
        f"-idirafter{kit}/fallback",
        f"-march={toolchain.platform.cpu}",
        "--no-offload-new-driver",
        "-U__ELF__",
        "-Wno-unknown-cuda-version",
        "-Qunused-arguments",
        "-femulated-tls",  # as GCC's libstdc++ for MinGW does
    ]


def _wheel(toolchain: Toolchain, family: LibraryFamily) -> Prefix:
    """conda-forge says which release of a library belongs to a toolkit; NVIDIA's wheel has its Windows DLLs."""
    lookup, pins = toolchain.toolbox.solve([cuda.version_spec(toolchain.platform), str(family.conda)], host_platform())
    release = next(pin.version for pin in pins if pin.name == family.conda)
    name = str(family.wheel)
    major = numbers(toolkit_version(toolchain.platform.toolkit))[0]
    if major < _FIRST_WITH_PLAIN_WHEEL_NAMES:
        name += f"-cu{major}"
    wheel = toolchain.toolbox.package(name, release, "win_amd64")
    toolchain.requests += [lookup, wheel.request]
    return wheel
