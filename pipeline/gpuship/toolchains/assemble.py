"""Puts a part's toolchain together."""

import os
import re
from collections.abc import Callable

from gpuship.compat.toolkits import family, toolkit_version
from gpuship.errors import ToolchainError
from gpuship.records import codec
from gpuship.records.plan import Platform
from gpuship.toolchains import catalog, clang_cuda, gcc, go, mingw, msvc, nvcc, rust, vulkan
from gpuship.toolchains.toolbox import Toolbox
from gpuship.toolchains.toolchain import Request, Toolchain

Step = Callable[[Toolchain], None]
_ROUTES: dict[str, list[Step]] = {
    "gcc": [gcc.add],
    "nvcc": [gcc.add, nvcc.add],
    "mingw": [mingw.add],
    "clang": [clang_cuda.add],
    "msvc": [msvc.add],
}
_TOOLKITS: dict[str, list[Step]] = {"vulkan": [vulkan.add]}
_LANGUAGES: list[Step] = [go.add, rust.add]


def assemble(request: Request, toolbox: Toolbox) -> Toolchain:
    platform = request.platform
    _refuse_elsewhere(platform)
    toolchain = Toolchain(request, toolbox)
    compilers = _ROUTES[catalog.route(platform)] + _TOOLKITS.get(family(platform.toolkit).name, [])
    # The order is PATH's: a part's tools may bring a compiler, which must lose, or a CMake, which must win.
    for step in (*compilers, _add_tools, _add_build_tools, _add_libs, *(() if request.uses_cmake else _LANGUAGES)):
        step(toolchain)
    return toolchain


def check_possible(request: Request, toolbox: Toolbox) -> None:
    """Raises what `assemble` would of the tools that this machine must bring itself. Fetches nothing."""
    _refuse_elsewhere(request.platform)
    if toolbox.system:
        assemble(request, toolbox)
    elif catalog.route(request.platform) == "msvc":
        msvc.choose_toolset(msvc.installed_toolsets(), toolkit_version(request.platform.toolkit))


def identity(toolchain: Toolchain) -> str:
    """Differs for any other compiler, tool or library, wherever they are installed."""
    return codec.digest([toolchain.compiler, pinned(toolchain), toolchain.system_files])


def pinned(toolchain: Toolchain) -> dict[str, str]:
    return {request: codec.digest(toolchain.toolbox.lock.get(request)) for request in toolchain.requests}


def _refuse_elsewhere(platform: Platform) -> None:
    if reason := catalog.why_not_here(platform):
        raise ToolchainError(
            f"This machine cannot build {platform.toolkit} for {platform.os} on {platform.arch}: {reason}.",
            "Build it there and copy dist/ here, or choose other targets with --target.",
        )


def _add_tools(toolchain: Toolchain) -> None:
    specs = toolchain.request.tools
    if specs and not toolchain.platform.system:
        prefix = toolchain.fetch([*map(go.package, specs), *rust.packages(specs, toolchain.platform)])
        names = {re.split(r"[=<>!~ ]", spec)[0] for spec in specs}
        toolchain.versions |= {pin.name: pin.version for pin in prefix.pins if pin.name in names}


def _add_build_tools(toolchain: Toolchain) -> None:
    if not toolchain.platform.system:
        prefix = toolchain.fetch(["cmake", "ninja", "ccache"])
        toolchain.versions = {name: prefix.version(name) for name in ("cmake", "ninja")} | toolchain.versions
    elif toolchain.request.uses_cmake:
        for name in ("cmake", "ninja"):
            found = re.search(r"\d+(\.\d+)+", toolchain.ask(toolchain.program(name), "--version"))
            toolchain.versions[name] = found[0] if found else "0"


def _add_libs(toolchain: Toolchain) -> None:
    platform = toolchain.platform
    specs = [spec for spec in toolchain.request.libs if not (platform.sass and nvcc.is_cuda_package(spec))]
    if not specs or platform.system:
        return
    specs += [f"cuda-version={toolkit_version(platform.toolkit)}"] if platform.sass else []
    prefix = toolchain.fetch(specs, catalog.CONDA_PLATFORMS[platform.os, platform.arch])
    root = prefix.path / "Library" if platform.os == "windows" else prefix.path
    toolchain.roots.append(root)
    toolchain.library_folders.append(root / ("bin" if platform.os == "windows" else "lib"))
    toolchain.env["PKG_CONFIG_LIBDIR"] = os.pathsep.join(
        str(root / folder / "pkgconfig") for folder in ("lib", "share")
    )
    if toolchain.compiler != "msvc":
        toolchain.flags["LINK"] += [f"-L{root / 'lib'}", f"-Wl,-rpath-link,{root / 'lib'}"]
        for language in ("C", "CXX"):
            toolchain.flags[language].append(f"-isystem{root / 'include'}")
