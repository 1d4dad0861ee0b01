"""CMake's unity files and precompiled headers include others by their absolute paths, which __FILE__ would repeat."""

import pytest

from kit.project import Project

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
WAYS = {
    "unity": "set_target_properties(app PROPERTIES UNITY_BUILD ON)",
    "precompiled": "target_precompile_headers(app PRIVATE where.h)",
}


@pytest.mark.parametrize("way", WAYS)
def test_the_packs_are_the_same_from_another_folder(tmp_path, way):
    def packs(folder):
        project = Project(tmp_path / folder, FILES | {"CMakeLists.txt": CMAKE + WAYS[way]})
        targets = project.json("bundle", "--version", "1")["targets"]
        return [pack["sha256"] for target in targets for pack in target["packs"]]

    assert packs("one") == packs("a deeper/other")
