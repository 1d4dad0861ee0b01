"""A release with nothing changed is fast because of what it does not import and does not start."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from kit.project import Project
from kit.tools import cc, conda, path_with, run, script, system_compilers

CONFIG = """
name: app
matrix: {toolkit: [cpu]}
toolchains: system
source: src
parts: {one: {dir: one}, two: {dir: two}}
smoke: [{name: runs, run: [bin/one], bare: false}]
"""
CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(app NONE)\ninstall(PROGRAMS {} DESTINATION bin)"
FILES = {
    "matrix.yaml": CONFIG,
    "src/one/CMakeLists.txt": CMAKE.format("one"),
    "src/two/CMakeLists.txt": CMAKE.format("two"),
    "src/two/two": "#!/bin/sh\n",
}
WATCHED_GPUSHIP = """
import json, sys
from gpuship.cli.program import run

started = []
sys.addaudithook(lambda event, details: event == "subprocess.Popen" and started.append(list(map(str, details[1]))))
status = run(sys.argv[1:])
print(json.dumps({"started": started, "modules": list(sys.modules)}))
sys.exit(status)
"""
NOT_NEEDED = (
    "boto3",
    "cryptography",
    "docker",
    "elftools",
    "http",
    "jinja2",
    "pefile",
    "rich",
    "ssl",
    "gpuship.audit",
    "gpuship.binaries",
    "gpuship.build.attempt",
    "gpuship.build.cache_server",
    "gpuship.build.downloads",
    "gpuship.build.observing.observer",
    "gpuship.build.patches",
    "gpuship.build.private_copy",
    "gpuship.bundle.bundler",
    "gpuship.smoke.loading.check",
    "gpuship.smoke.room.furnishing",
    "gpuship.smoke.runners.qemu",
    "gpuship.smoke.runners.wine",
    "gpuship.smoke.sitting",
    "gpuship.toolchains.nvcc_front",
)
OF_THE_COMPILER = ["g++ -print-search-dirs", "gcc -dumpfullversion"]
OF_THE_BUILD_TOOLS = ["cmake --version", "ninja --version"]


def watched_release(project, env):
    command = [sys.executable, "-c", WATCHED_GPUSHIP, "release", "--version", "1"]
    result = run(*command, cwd=project.folder, env=os.environ | env)
    seen = json.loads(result.stdout.splitlines()[-1])
    commands = [" ".join([Path(program).name, *words]) for program, *words in seen["started"]]
    questions = sorted(command for command in commands if command.startswith(("gcc", "g++", "cmake", "ninja")))
    return SimpleNamespace(text=result.stdout + result.stderr, questions=questions, modules=set(seen["modules"]))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Twice, with a `cmake` that is a wrapper, as pip's is."""
    folder = tmp_path_factory.mktemp("released")
    tools = conda("cmake", "ninja", "ccache") / "bin"
    wrapped = script(folder / "behind/cmake", f'exec {tools / "cmake"} "$@"')
    script(folder / "bin/cmake", f'exec {wrapped} "$@"')
    env = {"PATH": path_with(system_compilers(folder / "bin"), tools)}
    project = Project(folder / "project", FILES)
    cc(project / "src/one/one", "int main(void) { return 0; }")
    first = watched_release(project, env)
    # The cache is no input, and a run that compiles nothing must not open it.
    project.edit("matrix.yaml", "source: src", "source: src\ncache: s3://cache")
    second = watched_release(project, env)
    project.edit("matrix.yaml", "\ncache: s3://cache", "")
    assert "Already published" in second.text and "done build" not in second.text
    return SimpleNamespace(project=project, env=env, wrapped=wrapped, first=first, second=second)


def test_it_imports_nothing_that_builds_reads_binaries_or_runs_tests(released):
    assert all(map(find_spec, NOT_NEEDED))  # or a module that was renamed would pass
    assert released.second.modules.intersection(NOT_NEEDED) == set()


def test_each_tool_is_asked_once_and_build_tools_only_for_a_build(released):
    assert released.first.questions == sorted(OF_THE_COMPILER + OF_THE_BUILD_TOOLS)
    assert released.second.questions == OF_THE_COMPILER


def test_a_changed_tool_behind_a_wrapper_is_still_noticed(released):
    released.wrapped.write_text(released.wrapped.read_text() + "# a later release\n")
    ran = released.project.stages("build", "--part", "two-linux-x86_64", env=released.env)
    assert ran == {"build two-linux-x86_64": f"{released.wrapped} changed"}
