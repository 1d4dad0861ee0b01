"""Tells Go and Cargo which target to build for."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from gpuship.host.files import cache_home
from gpuship.host.machine import host_arch, host_os
from gpuship.records.plan import Platform
from gpuship.toolchains import catalog
from gpuship.toolchains.toolchain import Toolchain

_GO_ARCHS = {"x86_64": "amd64", "aarch64": "arm64"}
_RUST = re.compile(r"rust(?![\w-])")


def packages(specs: Sequence[str], platform: Platform) -> list[str]:
    """conda-forge's plain `go` may bring compilers of its own; `go-nocgo` does cgo as well, with ours."""
    chosen = [re.sub(r"^go(?![\w-])", "go-nocgo", spec) for spec in specs]
    for spec in filter(_RUST.match, specs):
        if platform.os == "windows":
            chosen.append(_RUST.sub("rust-src", spec))
        elif (platform.os, platform.arch) != (host_os(), host_arch()):
            chosen.append(_RUST.sub(f"rust-std-{catalog.TRIPLES[platform.os, platform.arch]}", spec))
    return chosen


def add(toolchain: Toolchain) -> None:
    if not toolchain.request.uses_cmake:
        toolchain.run_env |= _go(toolchain) | _cargo(toolchain)


def _go(toolchain: Toolchain) -> dict[str, str]:
    platform = toolchain.platform
    return {
        "GOOS": platform.os,
        "GOARCH": _GO_ARCHS[platform.arch],
        "GOAMD64": (re.findall(r"x86-64-(v\d)", platform.cpu or "") or ["v1"])[0],
        "GOFLAGS": "-trimpath -buildvcs=false",
        "GOTOOLCHAIN": "local",
        "GOCACHE": str(cache_home() / "go"),
        "CGO_ENABLED": "1",
        "CGO_CFLAGS": shlex.join(["-O2", *toolchain.flags["C"]]),
        "CGO_CXXFLAGS": shlex.join(["-O2", *toolchain.flags["CXX"]]),
        "CGO_LDFLAGS": shlex.join(toolchain.flags["LINK"]),
    }


def _cargo(toolchain: Toolchain) -> dict[str, str]:
    platform = toolchain.platform
    triple = catalog.TRIPLES[platform.os, platform.arch]
    flags = [f"-Clink-arg={flag}" for flag in toolchain.flags["LINK"]]
    flags += [f"-Ctarget-cpu={platform.cpu}"] if platform.arch == "x86_64" else []
    variables = {"CARGO_BUILD_TARGET": triple}
    if not platform.system and any(map(_RUST.match, toolchain.request.tools)):
        sysroot = toolchain.program("rustc").parent.parent
        flags.append(f"--remap-path-prefix={sysroot}=/rust")
        if platform.os == "windows":
            from gpuship.toolchains.rust_std import windows_gnu_sysroot

            flags.append(f"--sysroot={windows_gnu_sysroot(toolchain, Path(sysroot), triple)}")
    prefix = f"CARGO_TARGET_{triple.upper().replace('-', '_')}"
    return variables | {f"{prefix}_LINKER": toolchain.env["CC"], f"{prefix}_RUSTFLAGS": " ".join(flags)}
