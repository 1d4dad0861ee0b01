"""gpuship itself on Windows Python, under Wine. Visual Studio and the compilers are stand-ins."""

import json
import shutil
import sys
import textwrap
from importlib import metadata

import pytest

from gpuship.records import codec
from gpuship.toolchains.toolbox import made_once
from kit.project import Project, sample
from kit.tools import ROOT, TOOLBOX, cc, import_library, msvc_dll, run, visual_cpp_runtime

pytestmark = pytest.mark.xdist_group("windows")
NEEDS = (
    "invoke",
    "jinja2",
    "lz4",
    "packaging",
    "pefile",
    "psutil",
    "pydantic",
    "pyelftools",
    "pyyaml",
    "rich",
    "wcmatch",
    "zlib-ng",
    "zstandard",
)
# Prints NAME.exe.reply, and logs its arguments and the toolset that it was given.
STAND_IN = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>
int main(void) {
    char path[999];
    int length = GetModuleFileNameA(NULL, path, 900), c;
    strcpy(path + length, ".log");
    FILE *log = fopen(path, "a");
    fprintf(log, "%s | %s | %s | %s\n", GetCommandLineA(), getenv("VCToolsVersion"), getenv("CXX"), getenv("CUDACXX"));
    strcpy(path + length, ".reply");
    for (FILE *reply = fopen(path, "r"); reply && (c = fgetc(reply)) > 0;) putchar(c);
}
"""
VCVARSALL = r"""@echo off
echo ** Visual Studio 2026 Developer Command Prompt
if not "%1 %2"=="x64 -vcvars_ver" exit /b 1
set "VCToolsVersion=%3"
set "VCToolsInstallDir=%~dp0..\..\Tools\MSVC\%3\"
set "PATH=%VCToolsInstallDir%bin\HostX64\x64;%PATH%"
echo [vcvarsall.bat] Environment initialized for: 'x64'
"""
CONFIG = """
name: app
matrix: {os: windows, toolkit: cuda-13.0}
toolchains: system
parts:
  base: {files: {bin: ["{source}/made/app.exe"]}}
  cuda: {toolkit: cuda, optional: true, files: {lib/backends: ["{source}/made/backend.dll"]}}
smoke:
  - {name: loads the backend, run: [bin/app], expect: "cleared 0, CUDA 801"}
  - {name: starts without it, run: [bin/app], without: [cuda], expect: absent}
"""
APP = r"""
#include <stdio.h>
#include <wchar.h>
#include <windows.h>
int main(int argc, char **argv) {
    if (argc > 1) Sleep(600000);
    wchar_t path[999];
    GetModuleFileNameW(NULL, path, 900);
    wcscpy(wcsrchr(path, L'\\'), L"\\..\\lib\\backends\\backend.dll");
    int (*clear)(int *, size_t) = (void *)GetProcAddress(LoadLibraryW(path), "clear"), value = 7;
    if (!clear) return puts("absent") < 0;
    int error = clear(&value, sizeof value);
    printf("cleared %d, CUDA %d\n", value, error);
}
"""
BACKEND = """
extern "C" {
void* memset(void*, int, size_t);
int cudaGetDeviceCount(int*);
__declspec(dllexport) int clear(void* p, size_t n) { int v = 0; memset(p, 0, n); return cudaGetDeviceCount(&v); }
}
"""
KILLING = {
    "leaver.py": "print(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)']).pid)",
    "victim.py": """
        from gpuship.toolchains.toolbox import made_once
        from gpuship.work import process
        made_once("a" * 12, str, what="in use")
        print(process.run([sys.executable, "leaver.py"]).output, flush=True)
        time.sleep(600)
    """,
    "killer.py": """
        import psutil
        from gpuship.upkeep.cache import remove_unused
        victim = subprocess.Popen([sys.executable, "victim.py"], stdout=subprocess.PIPE)
        orphan = psutil.Process(int(victim.stdout.readline()))
        print("kept", [row.what for row in remove_unused(0).entries])
        victim.kill()
        orphan.wait(60)
        print("ended")
    """,
}


@pytest.fixture(scope="module")
def site_packages():
    pins = [f"{name}=={metadata.version(name)}" for name in NEEDS]
    flags = ["--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:", "--quiet"]
    return made_once(
        codec.digest(pins),
        lambda folder: run(sys.executable, "-m", "pip", "install", "--target", folder, *flags, *pins),
    )


@pytest.fixture
def windows(wine, site_packages, tmp_path):
    def gpuship(project, *arguments, status=0):
        env = {"PYTHONPATH": f"{wine.path(site_packages)};{wine.path(ROOT / 'pipeline')}"}
        env |= {"WINEPATH": wine.path(tmp_path / "path"), "CUDA_PATH": wine.path(tmp_path / "CUDA v13")}
        result = wine.launch(wine.python(), "-m", "gpuship", *arguments, cwd=project.folder, env=env)
        assert result.status == status and "Traceback" not in result.output, result.output
        return result.output

    return gpuship


@pytest.fixture
def studio(tmp_path, wine):
    program, root = cc(tmp_path / "stand-in.exe", STAND_IN), tmp_path / "Visual Studio (18)"

    def stand_in(path, reply):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(program, path)
        path.with_suffix(".exe.reply").write_text(reply)

    instance = {"instanceId": "a1b2c3d4", "installationPath": wine.path(root), "installationVersion": "18.0.11205.157"}
    replies = {
        "vswhere": json.dumps([instance]),
        "cmake": "cmake version 4.1.2",
        "ninja": "1.13.1",
        "gcc": "15.2.0",
        "g++": "libraries: =C:\\none",
    }
    for name, reply in replies.items():
        stand_in(tmp_path / f"path/{name}.exe", reply)
    for toolset in ("14.29.30133", "14.44.35207", "14.50.35717"):
        stand_in(root / f"VC/Tools/MSVC/{toolset}/bin/HostX64/x64/cl.exe", "")
    stand_in(tmp_path / "CUDA v13/bin/nvcc.exe", "Cuda compilation tools, release 13.0, V13.0.88")
    (root / "VC/Auxiliary/Build").mkdir(parents=True)
    (root / "VC/Auxiliary/Build/vcvarsall.bat").write_text(VCVARSALL, newline="\r\n")
    cudart = next(TOOLBOX.package("nvidia-cuda-runtime", "13.0.96", "win_amd64").path.rglob("cudart64_13.dll"))
    copies = {root / "VC/Redist/MSVC/14.50.35710/x64/Microsoft.VC145.CRT": visual_cpp_runtime() / "vcruntime140.dll"}
    for folder, file in (copies | {tmp_path / "CUDA v13/bin/x64": cudart}).items():
        folder.mkdir(parents=True)
        shutil.copy(file, folder)
    (tmp_path / "CUDA v13/EULA.txt").write_text("NVIDIA's terms")
    return root


@pytest.fixture
def product(tmp_path):
    project = Project(tmp_path / "prøject", {"matrix.yaml": CONFIG})
    cc(project / "made/app.exe", APP)
    libraries = [
        import_library(tmp_path / "a.lib", "VCRUNTIME140.dll", "memset"),
        import_library(tmp_path / "b.lib", "cudart64_13.dll", "cudaGetDeviceCount"),
    ]
    msvc_dll(project / "made/backend.dll", BACKEND, *libraries, scratch=tmp_path)
    return project


def test_the_msvc_route_from_plan_to_publish(windows, studio, product, tmp_path):
    assert "msvc" in windows(product, "plan")
    assert "2 native" in windows(product, "release", "--version", "1")
    (target,) = product.manifest("1")["targets"]
    assert (target["compilers"], target["toolchains"]["msvc"]) == ({"base": "mingw", "cuda": "msvc"}, "14.44.35207")
    assert {pack["path"].rpartition("/")[2].partition("-")[0] for pack in target["packs"]} == {
        "app",
        "cudart",
        "vcruntime",
    }
    (configure,) = (
        line
        for line in (tmp_path / "path/cmake.exe.log").read_text("cp1252").splitlines()
        if "CUDA_ARCHITECTURES" in line
    )
    assert (
        "-G Ninja" in configure
        and "| 14.44.35207 |" in configure
        and "cl.exe" in configure.lower()
        and "nvcc.exe" in configure.lower()
    )
    again = windows(product, "release", "--version", "1")
    assert "built on every run" in again and "Already published" in again
    assert "done bundle" not in again
    windows(product, "install", "--from", "dist/store/app", "--into", "dist/app", "--machine", "gpu=T4,driver=580")
    assert "No findings" in windows(product, "check", "dist/app", "--machine", "this")
    assert "all sound" in windows(product, "verify")


def test_no_fitting_toolset_is_said_before_any_build(windows, studio, product, tmp_path):
    for toolset in ("14.29.30133", "14.44.35207"):
        shutil.rmtree(studio / "VC/Tools/MSVC" / toolset)
    said = windows(product, "release", status=2)
    assert "from 14.20 to 14.49; installed: 14.50.35717" in said and "v14.44-17.14" in said
    assert not (product / "build/logs").exists()


def test_a_hung_test_is_ended(windows, studio, product):
    product.edit("matrix.yaml", "run: [bin/app], without", "run: [bin/app, hang], timeout: 2, without")
    assert "did not finish in 2 s" in windows(product, "smoke", status=1)


def test_a_killed_gpuship_takes_even_an_orphan_with_it(wine, site_packages, tmp_path):
    for name, text in KILLING.items():
        (tmp_path / name).write_text(f"import subprocess, sys, time\n{textwrap.dedent(text)}")
    env = {"PYTHONPATH": f"{wine.path(site_packages)};{wine.path(ROOT / 'pipeline')}", "GPUSHIP_CACHE": "cache"}
    result = wine.launch(wine.python(), "killer.py", cwd=tmp_path, env=env)
    assert result.output.splitlines() == ["kept ['in use']", "ended"]


def test_packs_built_on_linux_are_tested_and_published_on_windows(windows, released_sample, tmp_path):
    chosen = ["--version", "1.10", "--target", "windows-*-12.8"]
    released_sample("bundle", *chosen, "--save", tmp_path / "packs.tar")
    assert "4 native, 2 not-run" in windows(
        sample(tmp_path / "p"), "publish", *chosen, "--partial", "--load", "../packs.tar"
    )


@pytest.mark.windows
def test_the_real_msvc_route(tmp_path):
    project = sample(tmp_path)
    project("release", "--version", "1", "--target", "windows-x86_64-cuda-12.8", "--partial")
    (target,) = project.manifest("1", "nearest")["targets"]
    assert target["compilers"] == {"base": "mingw", "cuda": "msvc", "search": "mingw"}
    assert all(each["kind"] == "native" for each in target["evidence"] if not each["needs_gpu"])
