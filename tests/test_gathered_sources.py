"""Generated sources and precompiled headers name other files by their absolute paths, which __FILE__ would repeat."""

import os

import pytest

from kit.project import Project
from kit.tools import conda

FILES = {
    "matrix.yaml": "name: app\nmatrix: {os: [linux, windows]}\nparts: {app: {}}\n",
    "where.h": "#pragma once\nstatic inline const char *where(void) { return __FILE__; }\n",
    "main.c": "#include <stdio.h>\n#include <where.h>\nint main(void) { puts(__FILE__); puts(where()); }\n",
}
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(app C)
add_executable(app main.c)
target_include_directories(app PRIVATE .)
install(TARGETS app)
"""
GENERATES = """
file(WRITE ${CMAKE_BINARY_DIR}/made.c "TEXT")
set_target_properties(app PROPERTIES SOURCES ${CMAKE_BINARY_DIR}/made.c)
"""
WAYS = {
    "unity": "set_target_properties(app PROPERTIES UNITY_BUILD ON)",
    "precompiled": "target_precompile_headers(app PRIVATE where.h)",
    "precompiled-system-header": "target_precompile_headers(app PRIVATE <stdio.h>)",
    "own-unity": GENERATES.replace("TEXT", "#include <${CMAKE_SOURCE_DIR}/main.c>"),
    "parser": GENERATES.replace("TEXT", r"#line 1 \"${CMAKE_SOURCE_DIR}/a.y\"\nchar *at = __FILE__; int main() {}"),
}
CUDA_FILES = {
    "matrix.yaml": """
name: app
matrix: {os: [linux, windows], toolkit: cuda-12.8}
supports: {cuda-12.8: {gpus: [T4]}}
parts: {app: {toolkit: cuda, cmake: {CMAKE_UNITY_BUILD: ON}}}
""",
    "CMakeLists.txt": CMAKE.replace("app C", "app CUDA").replace("main.c", "main.cu"),
    "main.cu": """
#include <cstdio>
__global__ void on_the_gpu() { printf("%s", __FILE__); }
int main() { on_the_gpu<<<1, 1>>>(); puts(__FILE__); }
""",
}


def packs(folder, files):
    targets = Project(folder, files).json("bundle", "--version", "1")["targets"]
    return [pack["sha256"] for target in targets for pack in target["packs"]]


@pytest.mark.parametrize("way", WAYS)
def test_the_packs_are_the_same_from_another_folder(tmp_path, way):
    files = FILES | {"CMakeLists.txt": CMAKE + WAYS[way]}
    if way != "unity":  # MinGW gets the same flags, so one way is enough for it
        files["matrix.yaml"] = files["matrix.yaml"].replace("[linux, windows]", "linux")
    assert packs(tmp_path / "one", files) == packs(tmp_path / "a deeper/other", files)


def test_so_are_those_of_a_unity_file_of_cuda_code(tmp_path):
    assert packs(tmp_path / "one", CUDA_FILES) == packs(tmp_path / "a deeper/other", CUDA_FILES)


def test_a_gcc_that_cannot_rename_the_paths_still_builds(tmp_path):
    """It is also reached through a link, which it must resolve."""
    compilers = tmp_path / "compilers"
    compilers.mkdir()
    prefix = conda("gxx_impl_linux-64=7", "sysroot_linux-64=2.17", "cmake", "ninja")
    for name in ("gcc", "g++"):
        (compilers / name).symlink_to(prefix / f"bin/x86_64-conda-linux-gnu-{name}")
    config = "name: app\nmatrix: {os: linux}\nsupports: {cpu: x86-64}\ntoolchains: system\nparts: {app: {}}\n"
    project = Project(tmp_path / "app", FILES | {"matrix.yaml": config, "CMakeLists.txt": CMAKE + WAYS["unity"]})
    project("build", "--version", "1", env={"PATH": f"{compilers}:{prefix / 'bin'}:{os.environ['PATH']}"})
    (program,) = (project / "build/parts").glob("*/out/bin/app")
    assert str(project / "main.c").encode() in program.read_bytes()
