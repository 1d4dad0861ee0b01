"""The platforms that can be built, and what their tools are called."""

import re
from collections.abc import Sequence

from gpuship.compat.tables import numbers
from gpuship.errors import InputError
from gpuship.host.machine import host_arch, host_os
from gpuship.records.plan import Platform

TRIPLES = {
    ("linux", "x86_64"): "x86_64-unknown-linux-gnu",
    ("linux", "aarch64"): "aarch64-unknown-linux-gnu",
    ("windows", "x86_64"): "x86_64-w64-mingw32",
}
CONDA_PLATFORMS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("windows", "x86_64"): "win-64",
}
PREFERRED_GCC = {"x86_64": 13, "aarch64": 14}
SYSROOTS = ("2.17", "2.28", "2.34", "2.39")


def check_supported(os: str, arch: str) -> None:
    if (os, arch) not in TRIPLES:
        raise InputError(f"There is no toolchain for {os} on {arch}.", f"Add `exclude: [{{os: {os}, arch: {arch}}}]`.")


def names_rust(tools: Sequence[str]) -> bool:
    return any(re.match(r"rust(?![\w-])", spec) for spec in tools)


def rust_triple(os: str, arch: str, fetched_tools: Sequence[str]) -> str:
    if os != "windows":
        return TRIPLES[os, arch]
    return f"{arch}-pc-windows-{'msvc' if names_rust(fetched_tools) else 'gnu'}"


def sysroot_for(glibc: str) -> str:
    older = [version for version in SYSROOTS if numbers(version) <= numbers(glibc)]
    if not older:
        raise InputError(f"There is no sysroot as old as glibc {glibc}.", f"Promise {SYSROOTS[0]} or newer.")
    return older[-1]


def route(platform: Platform) -> str:
    """The compiler that names a part's build, on this machine."""
    if platform.os == "linux":
        return "nvcc" if platform.sass else "gcc"
    if not platform.sass:
        return "mingw"
    return platform.compiler or ("msvc" if host_os() == "windows" else "clang")


def why_not_here(platform: Platform) -> str | None:
    """Why this machine cannot build for the platform."""
    needs_windows = route(platform) == "msvc"
    if needs_windows and host_os() != "windows":
        return "`compiler: msvc` needs Windows with Visual Studio"
    if host_os() == "windows" and (platform.os == "linux" or route(platform) == "clang"):
        return "it is built on Linux"
    if route(platform) == "nvcc" and platform.arch != host_arch():
        return f"CUDA for {platform.arch} is built on an {platform.arch} machine"
    if route(platform) == "clang" and platform.system:
        return "the clang route fetches its tools, which `toolchains: system` forbids"
    return None
