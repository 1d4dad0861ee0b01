"""Building and bundling users' projects, and what happens when that goes wrong."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from contextlib import suppress

import psutil
import pytest

from gpuship.build import launcher
from gpuship.toolchains.toolchain import Dialect
from gpuship.work.budget import jobs_for
from kit.project import CONFIG, CUDA_CMAKE, HEAD, KERNEL, Project, unpack_plainly
from kit.servers import serving_folder, wait_until
from kit.tools import ROOT, conda, cuda, need, path_with, run, script, system_compilers

CXX = """
cmake_minimum_required(VERSION 3.24)
project(app CXX)
find_package(OpenMP REQUIRED)
add_library(core SHARED core.cpp)
set_target_properties(core PROPERTIES VERSION 1.2 SOVERSION 1)
target_link_libraries(core OpenMP::OpenMP_CXX)
add_executable(app main.cpp)
target_link_libraries(app core)
install(TARGETS app core)
"""
CXX_FILES = {
    "CMakeLists.txt": CXX,
    "core.cpp": "#include <omp.h>\n#include <string>\nstd::string core() { return std::to_string(omp_in_parallel()); }",
    "main.cpp": '#include <iostream>\nstd::string core();\nint main() { std::cout << "app " << core(); }',
}


def names(project, version="1", index=0):
    folder = unpack_plainly(
        project / "dist/store/app", project.manifest(version)["targets"][index], project / f"dist/{version}-{index}"
    )
    return folder, sorted(
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if not path.is_dir() and "licenses" not in path.parts
    )


def test_runtimes_are_bundled_and_the_source_is_untouched(tmp_path, wine):
    project = Project(tmp_path / "a b", CXX_FILES | {"matrix.yaml": CONFIG.replace("[linux]", "[linux, windows]")})
    before = {path.name for path in project.folder.iterdir()}
    project("release", "--version", "1")
    assert {path.name for path in project.folder.iterdir()} - before == {"build", "dist"}
    assert names(project)[1] == [
        "bin/app",
        *(f"lib/lib{n}" for n in ("core.so", "core.so.1", "core.so.1.2", "gcc_s.so.1", "gomp.so.1", "stdc++.so.6")),
    ]
    dlls = [f"bin/lib{name}.dll" for name in ("core", "gcc_s_seh-1", "gomp-1", "stdc++-6", "winpthread-1")]
    assert names(project, index=1)[1] == ["bin/app.exe", *dlls, "lib/libcore.dll.a"]


def test_build_tree_files_keep_their_links_and_lose_their_paths(tmp_path):
    part = "{files: {bin: [app], lib/deep: ['*.so'], doc: ['{source}/*.cpp']}, ship: [bin, lib]}"
    project = Project(tmp_path, CXX_FILES | {"matrix.yaml": HEAD + f"parts: {{app: {part}}}"})
    project("release", "--version", "1")
    folder, files = names(project)
    shutil.rmtree(project / "build")
    assert "doc/core.cpp" not in files and (folder / "lib/deep/libcore.so.1").is_symlink()
    assert run(folder / "bin/app", env={}).stdout == "app 0"


def test_a_library_that_is_left_out_stops_the_release(tmp_path):
    project = Project(tmp_path, CXX_FILES | {"matrix.yaml": HEAD + "parts: {app: {ship: [bin]}}"})
    assert "bin/app needs libcore.so.1" in project("release", status=1).text


@pytest.mark.parametrize(("optional", "codes"), [("false", []), ("true", ["optional-required"])])
def test_the_rest_must_start_without_an_optional_part(tmp_path, optional, codes):
    parts = f"parts: {{app: {{ship: [bin]}}, core: {{ship: [lib], optional: {optional}}}}}"
    project = Project(tmp_path, CXX_FILES | {"matrix.yaml": HEAD + parts})
    found = project.json("audit", status=len(codes))["findings"]
    assert sorted({each["code"] for each in found}) == codes


def test_libs_and_loads_come_from_conda_forge(project):
    project.edit(
        "CMakeLists.txt",
        "install(",
        "find_library(LZMA lzma REQUIRED)\ntarget_link_libraries(app ${LZMA} dl)\ninstall(",
    )
    code = (
        "#include <dlfcn.h>\n#include <lzma.h>\n"
        'int main() { return !lzma_version_number() || !dlopen("libzstd.so.1", RTLD_NOW); }'
    )
    config = HEAD + "parts: {app: {libs: [liblzma-devel, zstd], loads: [libzstd.so.1]}}\nsmoke: [{run: [bin/app]}]"
    project.write({"main.c": code, "matrix.yaml": config})("release", "--version", "1")
    folder, files = names(project)
    assert files == ["bin/app", "lib/liblzma.so.5", "lib/libzstd.so.1"]
    assert (folder / "licenses/libzstd/LICENSE").exists()


def test_nvrtc_brings_its_builtins_and_provides_leaves_a_library_out(tmp_path):
    config = "name: app\nmatrix: {toolkit: cuda-12.8}\nsupports: {cuda-12.8: {gpus: T4}, provides: [libcudart.so.12]}\n"
    config += (
        "parts: {app: {toolkit: cuda, loads: [libnvrtc.so.12], cmake: {CMAKE_CUDA_RUNTIME_LIBRARY: Shared}}}\n"
        "smoke: [{run: [bin/app]}]"
    )
    project = Project(tmp_path, {"CMakeLists.txt": CUDA_CMAKE, "main.cu": KERNEL, "matrix.yaml": config})
    project("release", "--version", "1")
    assert [name for name in names(project)[1] if "nv" in name or "cu" in name] == [
        "lib/libnvrtc-builtins.so.12.8",
        "lib/libnvrtc.so.12",
    ]
    assert project.manifest("1")["targets"][0]["machine_libraries"] == ["libcudart.so.12"]
    assert [each["severity"] for each in project.json("check", "dist/1-0")["findings"]] == ["warning"]


@pytest.mark.parametrize(("second", "status"), [("a.txt", 0), ("b.txt", 1)])
def test_two_packs_may_share_a_path_only_with_the_same_bytes(project, second, status):
    parts = f"parts:\n  one: {{run: [cp, a.txt, '{{out}}/x']}}\n  two: {{run: [cp, {second}, '{{out}}/x']}}"
    said = project.write({"a.txt": "a", "b.txt": "b", "matrix.yaml": HEAD + parts})("release", status=status).text
    assert ("app-one-linux-x86_64.tar.gz and app-two-linux-x86_64.tar.gz both hold x" in said) == bool(status)


def test_a_failure_shows_the_error_and_hides_no_other_target(project):
    project.edit("matrix.yaml", "[linux]", "[linux, windows]")
    project.edit("main.c", "int main", "#ifdef _WIN32\nint broken = undeclared;\n#endif\nint main")
    said = project("release", status=1).text
    assert "main.c:3:14: error:" in said and "build/logs/app-windows-x86_64.log" in said
    assert "1 native" in said and "Nothing was published" in said
    assert not (project / "dist/store/app").exists()


def test_commands_get_no_shell_and_a_clean_environment(project):
    (project / "dump.py").write_text(
        "import json, os, sys; json.dump([sys.argv[2:], dict(os.environ)], open(sys.argv[1], 'w'))"
    )
    part = {
        "run": [sys.executable, "dump.py", "{out}/seen", "$(id); {x}", "{triple}"],
        "env": {"CFLAGS": "-DX", "OWN": "{os}"},
    }
    project.write({"matrix.yaml": HEAD + json.dumps({"parts": {"app": part}})[1:-1]})(
        "build", env={"SECRET": "1", "CFLAGS": "-march=native"}
    )
    arguments, env = json.loads((project / "build/parts/app-linux-x86_64/out/seen").read_text())
    assert arguments == ["$(id); {x}", "x86_64-unknown-linux-gnu"]
    assert re.fullmatch(r"-march=x86-64-v2 -fmacro-prefix-map=\S+ -DX", env["CFLAGS"])
    assert (env["OWN"], env["GOOS"], env["GOAMD64"]) == ("linux", "linux", "v2")
    assert "SECRET" not in env and "SOURCE_DATE_EPOCH" not in env


def test_a_source_archive_is_checked_against_its_digest(project, tmp_path):
    with tarfile.open(tmp_path / "app.tgz", "w:gz") as tar:
        tar.add(project.folder, "app-1.0")
    (project / "main.c").unlink()
    digest = hashlib.sha256((tmp_path / "app.tgz").read_bytes()).hexdigest()
    with serving_folder(tmp_path) as url:
        project.write({"matrix.yaml": CONFIG + f"source: {{url: '{url}/app.tgz', sha256: {'0' * 64}}}"})
        assert digest in project("build", status=1).stderr
        project.edit("matrix.yaml", "0" * 64, digest)
        assert "1 native" in project("smoke").stdout


def test_a_source_from_the_package_index_is_pinned(project):
    config = HEAD + "source: {pypi: six==1.16.0}\nparts: {app: {run: [cp, six.py, '{out}']}}"
    project.write({"matrix.yaml": config})("release", "--version", "1")
    assert names(project)[1] == ["six.py"]
    assert "source: six==1.16.0" in json.loads((project / "gpuship.lock").read_text())["requests"]


def test_downloaded_test_data_travels_and_is_not_shipped(project, tmp_path):
    (tmp_path / "model.bin").write_text(tmp_path.name)
    digest = hashlib.sha256(tmp_path.name.encode()).hexdigest()
    with serving_folder(tmp_path) as url:
        data = {"model": {"url": f"{url}/model.bin", "sha256": digest}}
        test = {"run": ["{python}", "-c", "print(open(r'{data.model}').read())"], "expect": tmp_path.name, "data": data}
        project.write({"matrix.yaml": HEAD + f"parts: {{app: {{}}}}\nsmoke: [{json.dumps(test)}]"})
        project("bundle", "--save", "packs.tar")
    shutil.rmtree(project / "dist")
    project("publish", "--version", "1", "--load", "packs.tar", env={"GPUSHIP_CACHE": str(tmp_path / "empty")})
    assert names(project)[1] == ["bin/app"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, "killed compiler"])
def test_an_interrupted_build_is_not_taken_for_finished(project, tmp_path, stop):
    script(
        project / "make",
        (
            f'echo half > "$1"; [ -e {tmp_path}/pid ] || {{ echo $$ > {tmp_path}/pid; '
            f'exec sleep 600; }}; echo whole > "$1"'
        ),
    )
    project.write({"matrix.yaml": HEAD + "parts: {app: {run: [./make, '{out}/result']}}"})
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on ignoring it
    running = subprocess.Popen(
        [sys.executable, "-m", "gpuship", "release"], cwd=project.folder, stderr=subprocess.PIPE, text=True
    )
    wait_until(lambda: (tmp_path / "pid").read_text())
    child = int((tmp_path / "pid").read_text())
    os.kill(child, signal.SIGKILL) if stop == "killed compiler" else running.send_signal(stop)
    assert "Traceback" not in running.communicate()[1]
    assert running.returncode == (1 if stop == "killed compiler" else 130)
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(child).status() == psutil.STATUS_ZOMBIE
    project("release", "--version", "1")
    assert (names(project)[0] / "result").read_text() == "whole\n"


def test_a_full_disk_leaves_nothing_finished(project):
    if os.geteuid():
        pytest.skip("needs root, to mount a small disk")
    (project / "large").write_bytes(os.urandom(1 << 20))
    project.write({"matrix.yaml": HEAD + "parts: {app: {run: [cp, large, '{out}']}}"})
    (project / "dist").mkdir()
    commands = 'mount -t tmpfs -o size=256k none dist; "$0" -m gpuship release; echo status $?; find dist -type f'
    result = run("unshare", "--mount", "sh", "-c", commands, sys.executable, cwd=project.folder)
    assert "Free some disk space" in result.stderr and result.stdout.endswith("status 1\n")


def test_the_lock_pins_by_digest_and_is_obeyed(project):
    (project / "gpuship.lock").unlink()
    project("build")
    lock = json.loads((project / "gpuship.lock").read_text())
    assert "://" not in json.dumps(lock)
    (ninja,) = (pin for pin in lock["requests"]["linux-64: cmake, ninja, ccache"] if pin["name"] == "ninja")
    project.edit("gpuship.lock", ninja["sha256"], "0" * 64)
    assert "Could not install" in project("build", status=1).stderr


@pytest.fixture
def system(tmp_path):
    """PATH with real tools under their plain names."""
    return {
        "PATH": path_with(system_compilers(tmp_path / "bin"), conda("cmake", "ninja", "ccache") / "bin"),
        "GPUSHIP_CACHE": str(tmp_path / "cache"),
    }


def test_system_toolchains_fetch_nothing(tmp_path, system):
    project = Project(tmp_path / "p", CXX_FILES | {"matrix.yaml": CONFIG + "toolchains: system"})
    (project / "gpuship.lock").unlink()
    project("release", "--version", "1", env=system)
    assert "lib/libgomp.so.1" in names(project)[1]
    assert project.manifest("1")["targets"][0]["supports"]["glibc"] == "2.17"
    assert not (project / "gpuship.lock").exists() and not (tmp_path / "cache/toolchains").exists()

    # With the usual cache, since other tests' fetches make hard links to these tools, which counts as a change.
    project("build", env={"PATH": system["PATH"]})
    assert project.stages("build", env={"PATH": system["PATH"]}) == {}


def test_a_system_toolkit_must_be_the_one_named_and_accept_the_compiler(tmp_path, system):
    config = "name: app\nmatrix: {toolkit: cuda-12.8}\nparts: {app: {toolkit: cuda}}\ntoolchains: system"
    project = Project(tmp_path / "p", {"CMakeLists.txt": CUDA_CMAKE, "main.cu": KERNEL, "matrix.yaml": config})
    assert (
        "is CUDA 13.0, but the target is cuda-12.8"
        in project("build", status=2, env=system | {"CUDA_PATH": str(cuda("13.0"))}).stderr
    )
    script(tmp_path / "bin/gcc", "echo 15.1.0")
    env = system | {"CUDA_PATH": str(cuda("12.8"))}
    assert "accepts GCC up to 14" in project("build", status=2, env=env).stderr
    assert "accepts GCC up to 14" in project("doctor", env=env).stdout


def test_the_launcher_knows_every_dialect():
    assert set(launcher.REWRITERS) == set(Dialect)


def test_jobs_are_bounded_by_memory_as_well_as_cores():
    assert [jobs_for(16, gib << 30) for gib in (1, 8, 128)] == [1, 4, 16]


def test_one_budget_bounds_all_parts(project, tmp_path):
    rule = (
        f'add_custom_target(t${{n}} ALL COMMAND sh -c "echo 1 >> {tmp_path}/log; '
        f'sleep 0.2; echo -1 >> {tmp_path}/log" VERBATIM)'
    )
    project.edit("CMakeLists.txt", "install(", f"foreach(n RANGE 5)\n{rule}\nendforeach()\ninstall(")
    project.write({"matrix.yaml": HEAD + "parts: {a: {}, b: {}, c: {}}"})("build", "--jobs", "3")
    steps = [int(line) for line in (tmp_path / "log").read_text().split()]
    assert 1 < max(sum(steps[:count]) for count in range(len(steps))) <= 3


def test_the_rust_example_runs_on_a_software_gpu(tmp_path, wine):
    for name in ("nearest", "rust-gpu"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns("build", "dist"))
    if not any("llvmpipe" in each["detail"] for each in Project.at(tmp_path).json("doctor")["machine"]):
        need("lavapipe", "mesa-vulkan-drivers")
    linux, windows = Project.at(tmp_path / "rust-gpu").json("release", "--version", "1")["targets"]
    assert [(each["kind"], each["passed"]) for each in linux["evidence"] if not each["room"]] in (
        [("emulated", True), ("native", True)],
        [("gpu", True), ("native", True)],
    )
    assert [each["kind"] for each in windows["evidence"] if not each["room"]] == ["not-run", "emulated"]
    assert not any(
        "vulkan-1" in pack["path"] or "libvulkan" in pack["path"] for pack in linux["packs"] + windows["packs"]
    )
