"""The PTX of a large file depends on the paths that cicc keeps in memory. No small file shows it."""

import os
import sys

import pytest

from gpuship.build import steady_cicc
from kit.project import Project
from kit.tools import cc, run

TELLS_WHAT_IT_SEES = r"""
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words, char **variables) {
    FILE *output = fopen(words[count - 1], "w");
    fprintf(output, "%s\n%c\n", getcwd(0, 0), fgetc(fopen(words[count - 3], "r")));
    while (*words) fprintf(output, "%s\n", *words++);
    while (*variables) fprintf(output, "%s\n", *variables++);
}
"""
PROJECT = {
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.24)
project(app CUDA)
add_executable(app main.cu)
target_compile_options(app PRIVATE --verbose ${FLAGS})
install(TARGETS app)
""",
    "main.cu": "__global__ void fill(int *to) { *to = 1; }\nint main() { fill<<<1, 1>>>(0); }\n",
}


def seen_from(folder, program, *flags):
    (folder / "tools").mkdir(parents=True)
    (folder / "tools/cicc").symlink_to(program)
    (folder / "a.ii").write_text("x")
    arguments = ["cicc", *flags, "--orig_src_path_name", folder / "a.cu", "a.ii", "-o", "ptx"]
    env = {"PATH": f"tools{os.pathsep}{folder}", "PWD": str(folder), "LC_ALL": "C.UTF-8"}
    run(sys.executable, "-I", "-S", steady_cicc.__file__, *arguments, cwd=folder, env=env)
    return (folder / "ptx").read_text()


def test_cicc_sees_the_same_from_any_folder_unless_it_writes_debug_information(tmp_path):
    program = cc(tmp_path / "cicc", TELLS_WHAT_IT_SEES)
    first = seen_from(tmp_path / "one", program)
    assert first == seen_from(tmp_path / "a deeper/other", program)
    assert first.splitlines()[1] == "x"
    assert seen_from(tmp_path / "debug", program, "-g").splitlines()[0] == str(tmp_path / "debug")


@pytest.mark.parametrize("flags", ["", "-lineinfo"])
def test_nvcc_runs_it_that_way(tmp_path, flags):
    config = f"""
name: app
matrix: {{os: linux, toolkit: cuda-12.8}}
supports: {{cuda-12.8: {{gpus: [T4, H100]}}}}
parts: {{app: {{toolkit: cuda, cmake: {{FLAGS: "{flags}"}}}}}}
"""
    project = Project(tmp_path, PROJECT | {"matrix.yaml": config})
    project("build", "--version", "1")
    (log,) = (project / "build/logs").glob("app-*.log")
    assert f'#$ {steady_cicc.PROGRAM} "$CICC_PATH/cicc"' in log.read_text()
