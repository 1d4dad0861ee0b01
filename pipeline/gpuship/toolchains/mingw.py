"""MinGW-w64, from Linux or on Windows."""

from pathlib import Path

from gpuship.compat.systems import system_of
from gpuship.host.machine import host_os
from gpuship.toolchains.gcc import use_gnu
from gpuship.toolchains.toolchain import Toolchain


def add(toolchain: Toolchain) -> None:
    triple = toolchain.port.triple
    is_cross = host_os() != toolchain.platform.os
    if is_cross:
        toolchain.cmake |= {"CMAKE_SYSTEM_NAME": "Windows", "CMAKE_SYSTEM_PROCESSOR": "AMD64"}
    if not toolchain.platform.system:
        _fetch(toolchain, is_cross)
    elif is_cross:
        use_gnu(toolchain, "mingw", f"{triple}-")
    else:
        use_gnu(toolchain, "mingw")
    if resource_compiler := toolchain.find(f"{triple}-windres"):
        toolchain.cmake["CMAKE_RC_COMPILER"] = resource_compiler.as_posix()
    # Both would make the bytes depend on when and where they were linked.
    toolchain.link_flags.append("-Wl,--no-insert-timestamp,--disable-auto-image-base")


def _fetch(toolchain: Toolchain, is_cross: bool) -> None:
    port = toolchain.port
    compiler = toolchain.fetch([f"gxx_impl_{port.conda_platform}"])
    threads = toolchain.fetch(["libwinpthread"], port.conda_platform)
    version = compiler.version(f"gcc_impl_{port.conda_platform}")
    use_gnu(toolchain, "mingw", f"{port.triple}-", version)
    root = compiler.path / system_of(host_os()).conda_root
    sysroot = root / port.triple / "sysroot" / "usr"
    toolchain.roots.append(sysroot)
    toolchain.has_sysroot = True
    toolchain.library_folders += [root / port.triple / "lib", threads.path / "Library" / "bin"]
    if is_cross:
        _sort_imports_first(toolchain, [root / "lib" / "gcc" / port.triple / version, sysroot / "lib"])
    else:
        toolchain.library_folders.append(root / "bin")


def _sort_imports_first(toolchain: Toolchain, folders: list[Path]) -> None:
    """ld orders a file's imports by the paths of their libraries. Spelled so, ours come before any project's.

    -B, because a folder given with -L would be searched before the project's own.
    """
    toolchain.link_prefix = "/."
    toolchain.link_flags += [f"-B{toolchain.link_prefix}{folder}" for folder in folders]
