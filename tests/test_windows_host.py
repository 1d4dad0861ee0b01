"""gpuship itself on Windows Python, under Wine. Visual Studio and the compilers are stand-ins."""

import errno
import json
import re
import shutil
import textwrap

import pytest

from gpuship.errors import from_os_error
from gpuship.toolchains import rust
from gpuship.toolchains.toolchain import Toolchain
from kit.project import Project, committed, git, sample
from kit.scripted import SH, assert_outcomes, outcomes, scripted
from kit.tools import (
    ROOT,
    TOOLBOX,
    cc,
    import_library,
    llvm_tool,
    mingw_tool,
    msvc_dll,
    path_with,
    run,
    script,
    system_compilers,
    visual_cpp_runtime,
)
from kit.windows_python import mingw_toolchain, python_path

pytestmark = pytest.mark.xdist_group("windows")
# Prints NAME.exe.reply, logs its arguments and its variables, and copies any NAME.exe.result over its last argument.
STAND_IN = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>
int main(void) {
    WaitForSingleObject(CreateMutexA(NULL, FALSE, "logs"), INFINITE);  // parts are built at once, and share these files
    char path[999];
    int length = GetModuleFileNameA(NULL, path, 900), c;
    strcpy(path + length, ".log");
    FILE *log = fopen(path, "a");
    fprintf(log, "%s | %s | %s | %s\n", GetCommandLineA(), getenv("VCToolsVersion"), getenv("CXX"), getenv("CUDACXX"));
    strcpy(path + length, ".env");
    log = fopen(path, "a");
    fputs("\n", log);
    for (char **each = _environ; *each; each++) fprintf(log, "%s\n", *each);
    char *file = __argv[__argc - 1];
    strcpy(path + length, ".result");
    CopyFileA(path, file, FALSE);
    strcpy(path + length, ".reply");
    for (FILE *reply = fopen(path, "r"); reply && (c = fgetc(reply)) > 0;) putchar(c);
}
"""
VCVARSALL = r"""@echo off
echo ** Visual Studio 2026 Developer Command Prompt
if not "%1 %2"=="x64 -vcvars_ver" exit /b 1
set "VCToolsVersion=%3"
set "VCToolsInstallDir=%~dp0..\..\Tools\MSVC\%3\"
set "INCLUDE=%VCToolsInstallDir%include"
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
COMMANDS = """
name: app
matrix: {os: windows, toolkit: cpu}
toolchains: system
symbols: true
sign: {authenticode: {key: key.pfx, password: PASS, timestamp: "http://127.0.0.1:9"}}
parts:
  app: {run: [[go, build], [cargo, build], [./make.bat, "{out}"]], env: {RUSTFLAGS: "-L{source}"}, strip: false}
"""
MAKE = r"""@set "out=%~1"
@copy app.exe "%out:/=\%\app.exe"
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
DEAF_LOADER = """
#include <string.h>
int vkCreateInstance(void *info, void *allocator, void **instance) { return 0; }
int vkEnumeratePhysicalDevices(void *instance, unsigned *count, void **found) { *count = 1; return 0; }
void vkGetPhysicalDeviceProperties(void *adapter, char *properties) { strcpy(properties + 20, "Stand-in"); }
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


def variables_of(stand_in, text=""):
    """Of its first run that had this text among them."""
    runs = stand_in.with_suffix(".exe.env").read_text("cp1252").split("\n\n")
    listed = next(each for each in runs if text in each)
    return dict(line.split("=", 1) for line in listed.split("\n") if line)


@pytest.fixture
def windows(wine, tmp_path):
    def gpuship(project, *arguments, status=0):
        env = python_path(wine)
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
    (root / "VC/Tools/MSVC/14.49.1/lib").mkdir(parents=True)  # with no compiler
    (tmp_path / "CUDA v13/include/targets/x64/cccl").mkdir(parents=True)  # as conda-forge has it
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
    variables = variables_of(tmp_path / "path/cmake.exe", "CUDAFLAGS=-")
    assert [folder.partition("CUDA v13")[2] for folder in variables["INCLUDE"].split(";")] == [
        "",
        r"\include",
        r"\include\targets\x64",
        r"\include\targets\x64\cccl",
    ]
    assert "--use-local-env" in variables["CUDAFLAGS"]
    again = windows(product, "release", "--version", "1")
    assert "built on every run" in again and "Already published" in again
    assert "done bundle" not in again
    windows(product, "install", "--from", "dist/store/app", "--into", "dist/app", "--machine", "gpu=T4,driver=580")
    assert "No findings" in windows(product, "check", "dist/app", "--machine", "this")
    assert "all sound" in windows(product, "verify")


def test_commands_and_signing_for_a_user_with_a_space_in_her_name(wine, certificate, tmp_path):
    home = tmp_path / "Zoë O'Neil"
    program = cc(home / "tools/bin/gcc.exe", STAND_IN)
    signtools = [home / f"Windows Kits/10/bin/10.0.{build}.0/x64/signtool.exe" for build in (9600, 26100)]
    for file in (*signtools, *(program.with_stem(name) for name in ("g++", "go", "cargo"))):
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(program, file)
    (home / "tools/go/pkg/tool").mkdir(parents=True)  # as conda-forge has it
    project = Project(home / "app", {"matrix.yaml": COMMANDS, "make.bat": MAKE})
    app = cc(project / "app.exe", APP)
    run("osslsigncode", "sign", "-certs", certificate, "-key", tmp_path / "key.pem", app, f"{signtools[1]}.result")
    (project / "key.pfx").write_text("a key")
    env = python_path(wine) | {"WINEPATH": wine.path(program.parent), "GPUSHIP_CACHE": wine.path(home / "cache")}
    start = f"import os, gpuship.cli; os.environ['ProgramFiles(x86)'] = {wine.path(home)!r}; gpuship.cli.main()"
    result = wine.launch(wine.python(), "-c", start, "bundle", cwd=project.folder, env=env | {"PASS": "s3 cret"})
    assert result.status == 0, result.output

    go = variables_of(program.with_stem("go"))
    assert (go["GOROOT"], go["CC"], go["CXX"]) == (wine.path(home / "tools/go"), "gcc.exe", "g++.exe")
    assert f''' "-fdebug-prefix-map=Z:{project.folder}=/src"''' in go["CGO_CFLAGS"]
    assert go["OS"] == "Windows_NT"
    *ours, own = variables_of(program.with_stem("cargo"))["CARGO_ENCODED_RUSTFLAGS"].split("\x1f")
    assert ours[0] == "-Ctarget-cpu=x86-64-v2" and ours[-1].startswith(f"@Z:{home}/cache/")
    assert own.startswith(f"-LZ:{project.folder}/build/") and own.endswith("/source")
    signed_with = signtools[1].with_suffix(".exe.log").read_text("cp1252")
    assert re.search(r'sign /fd SHA256 /f \S+ /p "s3 cret" /tr http://127.0.0.1:9 /td SHA256 ".*app.exe"', signed_with)


@pytest.fixture(scope="module")
def habits(wine, tmp_path_factory):
    """What each function of the script found, all in one process."""
    folder = tmp_path_factory.mktemp("habits")
    checkout = Project(folder / "checkout", {"data/text": "one\n"})
    (checkout / "data/link").symlink_to("../data/text")
    listing = git(committed(checkout), "ls-files", "--stage", "-z")
    (checkout / "data/link").unlink()
    checkout.write({"staged": listing, "data/text": "one\r\n", "data/link": "../data/text"})
    env = python_path(wine) | {"GPUSHIP_CACHE": "cache"}
    result = wine.launch(wine.python(), wine.path(ROOT / "tests/data/windows_habits.py"), cwd=folder, env=env)
    assert result.status == 0, result.output
    return json.loads(result.output)


def test_a_batch_file_gets_its_arguments_as_they_are(habits):
    assert habits["batch_file"] == ["plain", "a b", "a&b", "x=1", ""]
    assert "several lines" in habits["batch_file_with_a_line_end"]


def test_data_is_staged_as_a_checkout_on_linux_has_it(habits):
    assert habits["staged_data"] == {"text": "one\n", "link": "one\n"}


def test_the_later_of_two_spellings_of_a_variable_wins(habits):
    assert habits["variables"] == ["Include=later"]


def test_a_path_in_the_code_page_is_read(habits):
    assert habits["printed"] == ["Zoë", "Zoë"]


def test_files_that_are_open_for_a_moment_or_read_only_are_replaced_and_removed(habits):
    assert habits["held_files"] == {"replaced": "new", "left": []}


def test_a_pack_that_is_being_read_can_be_bundled_again(habits):
    assert habits["same_pack"] is True


def test_a_test_gets_the_folders_that_every_user_has_and_no_dialog(habits):
    assert habits["test_setting"] == {"LOCALAPPDATA": "work", "APPDATA": "work", "error mode": 0x8003}


def test_a_program_that_is_ended_takes_its_orphans_with_it(habits):
    assert habits["orphan"] == [True, False]


def test_a_path_that_is_too_long_gets_its_remedy():
    def remedy(path):
        return from_os_error(FileNotFoundError(errno.ENOENT, "No such file or directory", path)).remedy

    assert "LongPathsEnabled" in remedy("C:\\" + "folder\\" * 40)
    assert "LongPathsEnabled" not in remedy("C:\\folder") + remedy("/folder" * 40)


def test_a_build_script_links_with_no_flags_from_cargo(tmp_path, monkeypatch):
    toolchain = mingw_toolchain("rust")
    assert rust.build_script_env(toolchain) == {}
    monkeypatch.setattr(Toolchain, "is_cross", False)
    run(mingw_tool("gcc"), "-xc", "-", "-c", "-o", tmp_path / "main.o", input="int main(void) {}")
    run(llvm_tool("lld-link"), "main.o", cwd=tmp_path, env=rust.build_script_env(toolchain))
    assert (tmp_path / "main.exe").is_file()


def test_a_gpu_that_vulkans_loader_will_not_hide_gives_no_evidence(tmp_path):
    """The stand-in ignores its variables, as the real one does in an elevated process."""
    loader = cc(tmp_path / "loader/libvulkan.so.1", DEAF_LOADER)
    head = "name: app\nmatrix: {toolkit: vulkan}\ntoolchains: system\n" + SH.replace("{run", "{toolkit: vulkan, run")
    tests = {"on": ("true", {"gpu": True}), "off": ("true", {"gpu": "hidden"}), "any": ("true", {})}
    project = scripted(tmp_path / "project", head, tests)
    script(tmp_path / "bin/glslc", "")
    env = {"LD_LIBRARY_PATH": str(loader.parent), "PATH": path_with(system_compilers(tmp_path / "bin"))}
    found = outcomes(project.json("smoke", env=env))
    refusal = "the Vulkan loader does not let Stand-in be hidden"
    assert_outcomes(found, {"on": refusal, "off": refusal, "any": "native"})


def test_no_fitting_toolset_is_said_before_any_build(windows, studio, product, tmp_path):
    for toolset in ("14.29.30133", "14.44.35207"):
        shutil.rmtree(studio / "VC/Tools/MSVC" / toolset)
    said = windows(product, "release", status=2)
    assert "from 14.20 to 14.49; installed: 14.50.35717" in said and "v14.44-17.14" in said
    assert not (product / "build/logs").exists()


def test_a_hung_test_is_ended(windows, studio, product):
    product.edit("matrix.yaml", "run: [bin/app], without", "run: [bin/app, hang], timeout: 2, without")
    assert "did not finish in 2 s" in windows(product, "smoke", status=1)


def test_a_killed_gpuship_takes_even_an_orphan_with_it(wine, tmp_path):
    for name, text in KILLING.items():
        (tmp_path / name).write_text(f"import subprocess, sys, time\n{textwrap.dedent(text)}")
    env = python_path(wine) | {"GPUSHIP_CACHE": "cache"}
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
