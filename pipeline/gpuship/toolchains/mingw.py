"""MinGW-w64, from Linux or on Windows."""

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
    use_gnu(toolchain, "mingw", f"{port.triple}-", compiler.version(f"gcc_impl_{port.conda_platform}"))
    root = compiler.path / system_of(host_os()).conda_root
    toolchain.roots.append(root / port.triple / "sysroot" / "usr")
    toolchain.has_sysroot = True
    toolchain.library_folders += [root / port.triple / "lib", threads.path / "Library" / "bin"]
    if not is_cross:
        toolchain.library_folders.append(root / "bin")
