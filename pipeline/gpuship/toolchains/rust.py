"""Tells Cargo which target to build for.

conda-forge has Rust's Windows standard library only for the MSVC target. It is linked here with lld against
MinGW's C runtime, so that no Visual Studio is needed and the program shares the UCRT with a MinGW base.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from gpuship.host.machine import host_arch, host_os
from gpuship.records import codec
from gpuship.records.plan import Platform
from gpuship.toolchains import catalog
from gpuship.toolchains.toolbox import made_once
from gpuship.toolchains.toolchain import Toolchain

# What MSVC's own runtime would define.
_MSVC_SYMBOLS = """
int _fltused;
__asm__(".section .rdata; .globl \\"??_7type_info@@6B@\\"; \\"??_7type_info@@6B@\\": .quad 0; .text");
"""
_ALIASES = ("__chkstk=___chkstk_ms", "_DllMainCRTStartup=DllMainCRTStartup", "__image_base__=__ImageBase")
_RUNTIME = ("mingw32", "gcc", "mingwex", "ucrt", "kernel32")


def packages(specs: Sequence[str], platform: Platform) -> list[str]:
    """What Rust needs besides, to build for another platform."""
    if not catalog.names_rust(specs):
        return []
    foreign = (platform.os, platform.arch) != (host_os(), host_arch())
    extra = [f"rust-std-{catalog.rust_triple(platform.os, platform.arch, specs)}"] if foreign else []
    return extra + (["lld"] if platform.os == "windows" else [])


def add(toolchain: Toolchain) -> None:
    platform = toolchain.platform
    tools = () if platform.system else toolchain.request.tools
    triple = catalog.rust_triple(platform.os, platform.arch, tools)
    linker, link_flags = toolchain.env["CC"], toolchain.flags["LINK"]
    if triple.endswith("msvc") and toolchain.compiler != "msvc":
        linker, link_flags = str(toolchain.program("lld-link")), _mingw_runtime(toolchain)
    flags = [f"-Clink-arg={flag}" for flag in link_flags]
    flags += [f"-Ctarget-cpu={platform.cpu}"] if platform.arch == "x86_64" else []
    toolchain.run_env |= {
        "CARGO_BUILD_TARGET": triple,
        f"CARGO_TARGET_{triple.upper().replace('-', '_')}_LINKER": linker,
        "RUSTFLAGS": " ".join(flags),
    }


def _mingw_runtime(toolchain: Toolchain) -> list[str]:
    def locate(file: str) -> Path:
        return Path(toolchain.ask(toolchain.env["CC"], f"-print-file-name={file}"))

    def make(folder: Path) -> None:
        (folder / "msvc.c").write_text(_MSVC_SYMBOLS)
        toolchain.ask(toolchain.env["CC"], "-c", folder / "msvc.c", "-o", folder / "msvc.o")
        # In a library, so that a program and a DLL each take their own entry point.
        objects = [folder / "msvc.o", locate("crt2.o"), locate("dllcrt2.o")]
        toolchain.ask(toolchain.env["AR"], "rcsD", folder / "msvcrt.lib", *objects)
        for library in (locate("libgcc.a"), *locate("libkernel32.a").parent.glob("lib*.a")):
            if not (alias := folder / f"{library.stem.removeprefix('lib')}.lib").exists():
                os.link(library, alias)

    folder = made_once(codec.digest(["rust", _MSVC_SYMBOLS, toolchain.env["CC"]]), make)
    return [
        *("/lldmingw", "/Brepro", "/debug:none", f"/libpath:{folder}"),
        *("msvcrt.lib", *(f"{name}.lib" for name in _RUNTIME)),
        *(f"/alternatename:{alias}" for alias in _ALIASES),
    ]
