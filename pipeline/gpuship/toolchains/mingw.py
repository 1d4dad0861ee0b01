"""MinGW-w64, from Linux or on Windows."""

from gpuship.host.machine import host_os
from gpuship.toolchains.gcc import use_gnu
from gpuship.toolchains.toolchain import Toolchain

TRIPLE = "x86_64-w64-mingw32"


def add(toolchain: Toolchain) -> None:
    toolchain.compiler = "mingw"
    on_windows = host_os() == "windows"
    if toolchain.platform.system:
        use_gnu(toolchain, "" if on_windows else f"{TRIPLE}-")
    else:
        _fetch(toolchain, on_windows)
    if not on_windows:
        toolchain.cmake |= {"CMAKE_SYSTEM_NAME": "Windows", "CMAKE_SYSTEM_PROCESSOR": "AMD64"}
    if resource_compiler := toolchain.find(f"{TRIPLE}-windres"):
        toolchain.cmake["CMAKE_RC_COMPILER"] = resource_compiler.as_posix()
    # Both would make the bytes depend on when and where they were linked.
    toolchain.flags["LINK"].append("-Wl,--no-insert-timestamp,--disable-auto-image-base")


def _fetch(toolchain: Toolchain, on_windows: bool) -> None:
    prefix = toolchain.fetch(["gxx_impl_win-64"])
    threads = toolchain.fetch(["libwinpthread"], "win-64")
    use_gnu(toolchain, f"{TRIPLE}-", prefix.version("gcc_impl_win-64"))
    root = prefix.path / "Library" if on_windows else prefix.path
    toolchain.roots.append(root / TRIPLE / "sysroot" / "usr")
    toolchain.library_folders += [root / TRIPLE / "lib", threads.path / "Library" / "bin"]
    toolchain.library_folders += [root / "bin"] if on_windows else []
