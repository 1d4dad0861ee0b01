"""Real compilers and programs, pinned in tests/gpuship.lock."""

import base64
import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from gpuship.smoke.results import NotRunError
from gpuship.smoke.runners.qemu import find_qemu
from gpuship.smoke.tools import Tools
from gpuship.toolchains import debian
from gpuship.toolchains.lock import Lock
from gpuship.toolchains.patchelf import patchelf
from gpuship.toolchains.toolbox import Toolbox

ROOT = Path(__file__).parents[2]
TOOLBOX = Toolbox(Lock(ROOT / "tests" / "gpuship.lock"))
TOOLS = Tools(may_fetch=True)
MINGW = "x86_64-w64-mingw32"


@functools.cache
def conda(*specs, platform=None):
    return TOOLBOX.conda(specs, platform).path


def need(program, package):
    return shutil.which(program) or pytest.skip(f"needs {program}: apt install {package}")


@functools.cache
def small_program(program, package):
    """From PATH, or else fetched without root."""
    if shutil.which(program) or not debian.can_fetch():
        return Path(need(program, package))

    def lead_to_libraries(root):
        patchelf(root / "usr/bin" / program, "--force-rpath", "--set-rpath", debian.library_path(root))

    return debian.fetch(package, lead_to_libraries) / "usr/bin" / program


def qemu(arch):
    try:
        return find_qemu(arch, TOOLS)
    except NotRunError as reason:
        pytest.skip(str(reason))


def minisign_keys(public, secret):
    """As `minisign -G -W` writes them."""
    key, key_id = Ed25519PrivateKey.generate(), os.urandom(8)
    seed, point = key.private_bytes_raw(), key.public_key().public_bytes_raw()
    bodies = {public: b"Ed" + key_id + point, secret: b"Ed\0\0B2" + bytes(48) + key_id + seed + point + bytes(32)}
    for path, body in bodies.items():
        path.write_text(f"untrusted comment: a key for a test\n{base64.b64encode(body).decode()}\n")


def run(*command, cwd=None, status=0, **options):
    result = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True, errors="replace", **options)
    assert status is None or result.returncode == status, f"{command}\n{result.stdout}\n{result.stderr}"
    return result


def linux_tool(name, arch="x86_64", glibc="2.28"):
    platform, major = ("linux-64", 13) if arch == "x86_64" else ("linux-aarch64", 14)
    prefix = conda(f"gxx_impl_{platform}={major}", f"sysroot_{platform}={glibc}")
    return prefix / "bin" / f"{arch}-conda-linux-gnu-{name}"


def sysroot(arch):
    return linux_tool("gcc", arch).parents[1] / f"{arch}-conda-linux-gnu/sysroot"


def mingw_tool(name):
    return conda("gxx_impl_win-64") / "bin" / f"{MINGW}-{name}"


def llvm_tool(name):
    return conda("clangxx=22", "llvm-tools", "lld") / "bin" / name


def cuda(version):
    return conda(f"cuda-version={version}", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev")


def cuobjdump():
    return conda("cuda-version=12.8", "cuda-cuobjdump") / "bin" / "cuobjdump"


def no_rpath(compiler):
    return f"-specs={next(compiler.parents[1].glob('lib/gcc/*/*/builtin.specs'))}"


def cc(output, code, *flags, tool="gcc", **target):
    """Compiles C for Linux or, by the output's name, Windows. A library's name makes a library."""
    output.parent.mkdir(parents=True, exist_ok=True)
    is_windows = output.suffix in (".exe", ".dll", ".pyd")
    compiler = mingw_tool(tool) if is_windows else linux_tool(tool, **target)
    shared = ["-shared", "-fPIC"] if ".so" in output.name or output.suffix in (".dll", ".pyd") else []
    linux = [] if is_windows else [no_rpath(compiler), *([f"-Wl,-soname,{output.name}"] if shared else [])]
    language = "c++" if tool == "g++" else "c"
    run(compiler, "-x", language, "-", "-x", "none", "-o", output, *shared, *linux, *flags, input=code)
    return output


def nvcc(version, *arguments, cwd=None):
    host = linux_tool("g++")
    return run(cuda(version) / "bin" / "nvcc", "-ccbin", host, f"-Xcompiler={no_rpath(host)}", *arguments, cwd=cwd)


def import_library(path, dll, *symbols):
    path.with_suffix(".def").write_text("\n".join([f"LIBRARY {dll}", "EXPORTS", *symbols]))
    run(llvm_tool("llvm-dlltool"), "-m", "i386:x86-64", "-d", path.with_suffix(".def"), "-l", path)
    return path


def msvc_dll(output, code, *libraries, scratch):
    """A DLL of Microsoft's ABI, from C++ that includes no header."""
    source = scratch / f"{output.stem}.cpp"
    source.write_text(code)
    output.parent.mkdir(parents=True, exist_ok=True)
    run(llvm_tool("clang-cl"), "--target=x86_64-pc-windows-msvc", "/c", "/GS-", f"/Fo{source}.obj", "--", source)
    flags = ["/dll", "/noentry", "/nodefaultlib", f"/out:{output}", f"/implib:{source}.lib"]
    run(llvm_tool("lld-link"), *flags, f"{source}.obj", *libraries)
    return output


def visual_cpp_runtime():
    return conda("vc14_runtime", platform="win-64")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def system_compilers(folder):
    """For `toolchains: system`, since the machine that runs the tests may have no compiler."""
    for name in ("gcc", "g++", "strip"):
        script(folder / name, f'exec {linux_tool(name)} "$@"')
    return folder


def path_with(*folders):
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])
