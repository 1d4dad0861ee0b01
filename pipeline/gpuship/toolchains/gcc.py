"""GCC for Linux, native or cross, with the sysroot of the promised glibc."""

from pathlib import Path

from gpuship.host.machine import host_arch
from gpuship.toolchains import catalog
from gpuship.toolchains.toolbox import Prefix, Toolbox
from gpuship.toolchains.toolchain import Toolchain


def add(toolchain: Toolchain) -> None:
    platform = toolchain.platform
    toolchain.compiler = "gcc"
    if platform.arch != host_arch():
        toolchain.cmake |= {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": platform.arch}
    if platform.system:
        use_gnu(toolchain, "" if platform.arch == host_arch() else f"{platform.arch}-linux-gnu-")
        return
    conda = catalog.CONDA_PLATFORMS[platform.os, platform.arch]
    prefix = toolchain.fetch([f"gxx_impl_{conda}={platform.gcc}", _sysroot_spec(platform.arch, platform.glibc)])
    triple, version = f"{platform.arch}-conda-linux-gnu", prefix.version(f"gcc_impl_{conda}")
    private = prefix.path / "lib" / "gcc" / triple / version
    use_gnu(toolchain, f"{triple}-", version)
    # conda's own specs add an RPATH to its prefix, which would hide every library that was not bundled.
    if (private / "builtin.specs").exists():
        toolchain.flags["LINK"].append(f"-specs={private / 'builtin.specs'}")
    toolchain.roots.append(prefix.path / triple / "sysroot")
    toolchain.library_folders += [private, prefix.path / triple / "lib"]
    toolchain.library_folders += [prefix.path / "lib"] if platform.arch == host_arch() else []
    toolchain.versions["glibc"] = prefix.version(f"sysroot_{conda}")


def sysroot(toolbox: Toolbox, arch: str, glibc: str | None) -> Path:
    """A bare system of the promised glibc, for an emulator to run programs in."""
    prefix: Prefix = toolbox.conda([_sysroot_spec(arch, glibc)])
    return prefix.path / f"{arch}-conda-linux-gnu" / "sysroot"


def use_gnu(toolchain: Toolchain, prefix: str, version: str | None = None) -> None:
    """Takes the GNU tools whose names start with `prefix`."""
    c, cxx = toolchain.program(f"{prefix}gcc"), toolchain.program(f"{prefix}g++")
    toolchain.env |= {"CC": str(c), "CXX": str(cxx)}
    if archiver := toolchain.find(f"{prefix}ar"):
        toolchain.env["AR"] = str(archiver)
    toolchain.strip = toolchain.find(f"{prefix}strip")
    toolchain.versions[toolchain.compiler] = version or toolchain.ask(c, "-dumpfullversion")
    for language in ("C", "CXX"):
        toolchain.flags[language].append(f"-march={toolchain.platform.cpu}")
        toolchain.dialects[language] = "gnu"
    if toolchain.platform.system:
        listed = toolchain.ask(cxx, "-print-search-dirs").rpartition("libraries: =")[2]
        folders = listed.split(";" if c.suffix else ":")
        toolchain.library_folders += [*(Path(folder).resolve() for folder in folders if folder), c.parent]


def _sysroot_spec(arch: str, glibc: str | None) -> str:
    return f"sysroot_{catalog.CONDA_PLATFORMS['linux', arch]}={catalog.sysroot_for(glibc or '2.28')}"
