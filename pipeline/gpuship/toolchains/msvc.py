"""Windows CUDA on Windows: nvcc with a Visual C++ toolset that it accepts."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from gpuship.compat.tables import numbers, table
from gpuship.compat.toolkits import toolkit_version
from gpuship.errors import ToolchainError
from gpuship.toolchains import nvcc
from gpuship.toolchains.toolchain import Toolchain
from gpuship.work import process

_COMPONENT = "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"
_ARCH_FLAGS = {"x86-64-v3": "/arch:AVX2", "x86-64-v4": "/arch:AVX512"}
# The newest toolset of each range that nvcc accepts, as the Visual Studio Installer lists it.
_TO_INSTALL = {1939: "v143 build tools (v14.39-17.9)", 1949: "v143 build tools (v14.44-17.14)", 1959: "build tools"}


def add(toolchain: Toolchain) -> None:
    version = toolkit_version(toolchain.platform.toolkit)
    studio, toolset = choose_toolset(installed_toolsets(), version)
    toolchain.env |= _developer_environment(toolchain, studio, toolset)
    cl = toolchain.program("cl", "Repair Visual Studio's C++ build tools.")
    toolchain.identify(cl)
    toolchain.compiler, toolchain.versions["msvc"] = "msvc", toolset
    toolchain.env |= {"CC": str(cl), "CXX": str(cl)}
    toolchain.dialects |= {"C": "msvc", "CXX": "msvc"}
    # ccache cannot cache a shared PDB.
    toolchain.cmake |= {"CMAKE_POLICY_DEFAULT_CMP0141": "NEW", "CMAKE_MSVC_DEBUG_INFORMATION_FORMAT": "Embedded"}
    toolchain.flags["LINK"].append("/Brepro")
    if arch := _ARCH_FLAGS.get(toolchain.platform.cpu or ""):
        toolchain.flags["C"].append(arch)
        toolchain.flags["CXX"].append(arch)
        toolchain.flags["CUDA"].append(f"-Xcompiler={arch}")
    toolchain.library_folders += _redistributables(studio, toolset)
    nvcc.add(toolchain)


def installed_toolsets() -> list[tuple[Path, str]]:
    installer = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer")
    vswhere = shutil.which("vswhere", path=f"{installer}{os.pathsep}{os.environ.get('PATH', '')}")
    if vswhere is None:
        return []
    result = process.run([vswhere, "-products", "*", "-requires", _COMPONENT, "-format", "json", "-utf8"])
    if result.status:
        raise ToolchainError(f"{vswhere} failed: {result.output.strip()}", "Repair the Visual Studio Installer.")
    studios = [Path(instance["installationPath"]) for instance in json.loads(result.output)]
    return [(studio, folder.name) for studio in studios for folder in (studio / "VC" / "Tools" / "MSVC").glob("14.*")]


def choose_toolset(toolsets: list[tuple[Path, str]], version: str) -> tuple[Path, str]:
    oldest, newest = table("cuda")["toolkits"][version]["msvc"]
    accepted = [each for each in toolsets if oldest <= 1900 + numbers(each[1])[1] <= newest]
    if not accepted:
        found = ", ".join(toolset for _, toolset in toolsets) or "none"
        raise ToolchainError(
            f"CUDA {version} needs an MSVC toolset from 14.{oldest - 1900} to 14.{newest - 1900}; installed: {found}.",
            f"In the Visual Studio Installer, add the MSVC x64/x86 {_TO_INSTALL[newest]}.",
        )
    return max(accepted, key=lambda each: numbers(each[1]))


def _developer_environment(toolchain: Toolchain, studio: Path, toolset: str) -> dict[str, str]:
    """Only cmd can run vcvarsall.bat. The script is fixed text, and the path reaches it as a variable."""
    vcvarsall = studio / "VC" / "Auxiliary" / "Build" / "vcvarsall.bat"
    variables = {"GPUSHIP_VCVARSALL": str(vcvarsall), "GPUSHIP_TOOLSET": toolset, "VSCMD_SKIP_SENDTELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "vars.bat").write_text(
            '@call "%GPUSHIP_VCVARSALL%" x64 -vcvars_ver=%GPUSHIP_TOOLSET%\n@set >vars\n'
        )
        command = [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/u", "/c", r".\vars.bat"]
        result = process.run(command, cwd=Path(folder), env=toolchain.env | variables)
        listing = Path(folder, "vars")
        lines = listing.read_text("utf-16-le", "replace").splitlines() if listing.exists() else []
    found = {name.upper(): value for name, _, value in (line.partition("=") for line in lines) if name}
    if "VCTOOLSINSTALLDIR" not in found:
        said = result.output.replace("\0", "").strip()
        raise ToolchainError(f"{vcvarsall} set up no compiler: {said}", "Repair Visual Studio's C++ build tools.")
    return found


def _redistributables(studio: Path, toolset: str) -> list[Path]:
    """The newest runtime serves every toolset up to its own. The debug ones are in another folder."""
    versions = [path for path in (studio / "VC" / "Redist" / "MSVC").glob("14.*") if (path / "x64").is_dir()]
    newest = max(versions, key=lambda path: numbers(path.name), default=None)
    if newest is None or numbers(newest.name)[:2] < numbers(toolset)[:2]:
        raise ToolchainError(
            f"{studio} has no Visual C++ runtime as new as its toolset {toolset}.",
            "In the Visual Studio Installer, add the C++ Redistributable Update.",
        )
    return sorted((newest / "x64").glob("Microsoft.VC*"))
