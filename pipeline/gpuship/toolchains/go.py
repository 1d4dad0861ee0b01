"""Tells Go which target to build for."""

import re
import shlex

from gpuship.host.files import cache_home
from gpuship.toolchains.toolchain import Toolchain

_ARCHS = {"x86_64": "amd64", "aarch64": "arm64"}


def package(spec: str) -> str:
    """conda-forge's plain `go` may bring compilers of its own; `go-nocgo` does cgo as well, with ours."""
    return re.sub(r"^go(?![\w-])", "go-nocgo", spec)


def add(toolchain: Toolchain) -> None:
    platform = toolchain.platform
    toolchain.run_env |= {
        "GOOS": platform.os,
        "GOARCH": _ARCHS[platform.arch],
        "GOAMD64": (re.findall(r"x86-64-(v\d)", platform.cpu or "") or ["v1"])[0],
        # Go's build id would cover the absolute paths in cgo's flags.
        "GOFLAGS": "-trimpath -buildvcs=false -ldflags=-buildid=",
        "GOTOOLCHAIN": "local",
        "GOCACHE": str(cache_home() / "go"),
        "CGO_ENABLED": "1",
        "CGO_CFLAGS": shlex.join(["-O2", *toolchain.flags["C"]]),
        "CGO_CXXFLAGS": shlex.join(["-O2", *toolchain.flags["CXX"]]),
        "CGO_LDFLAGS": shlex.join(toolchain.flags["LINK"]),
    }
