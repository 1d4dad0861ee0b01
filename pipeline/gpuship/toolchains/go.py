"""Tells Go which target to build for."""

import re
import shlex
import uuid
from pathlib import Path

from gpuship.host.files import cache_home
from gpuship.toolchains.toolchain import Language, Toolchain


def package(spec: str) -> str:
    """conda-forge's plain `go` may bring compilers of its own; `go-nocgo` does cgo as well, with ours."""
    return re.sub(r"^go(?![\w-])", "go-nocgo", spec)


def cache_folder() -> Path:
    return cache_home() / "go"


def add(toolchain: Toolchain) -> None:
    toolchain.run_env |= {
        "GOOS": toolchain.port.go_os,
        "GOARCH": toolchain.port.go_arch,
        "GOAMD64": _amd64_level(toolchain.platform.cpu),
        # Go's build id would cover the absolute paths in cgo's flags.
        "GOFLAGS": "-trimpath -buildvcs=false -ldflags=-buildid=",
        "GOTOOLCHAIN": "local",
        "GOCACHE": str(cache_folder()),
        "CGO_ENABLED": "1",
        # Go's cache does not see a change to a C header or library, so packages with C in them are never hits.
        "CGO_CPPFLAGS": f"-DGPUSHIP_BUILD_{uuid.uuid4().hex}",
        "CGO_CFLAGS": shlex.join(["-O2", *toolchain.flags[Language.C]]),
        "CGO_CXXFLAGS": shlex.join(["-O2", *toolchain.flags[Language.CXX]]),
        "CGO_LDFLAGS": shlex.join(toolchain.link_flags),
    }


def _amd64_level(cpu: str | None) -> str:
    if cpu and cpu.startswith("x86-64-v"):
        return cpu.removeprefix("x86-64-")
    return "v1"
