"""The installed package, and `init` on projects that it has not seen."""

import json
import os
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from gpuship.cli.tasks import collection
from gpuship.matrix.planner import make_plan
from kit.project import CMAKE, CUDA_CMAKE, KERNEL, MAIN, Project, gpuship
from kit.tools import ROOT, run

OPTIONAL = CMAKE + (
    'option(APP_USE_CUDA "" ON)\nif(APP_USE_CUDA)\n  enable_language(CUDA)\n'
    "  add_executable(k main.cu)\n  install(TARGETS k)\nendif()"
)
NO_INSTALL = (
    "cmake_minimum_required(VERSION 3.0)\nproject(App C)\nadd_library(f SHARED f.c)\n"
    "add_executable(${PROJECT_NAME} main.c)\ntarget_link_libraries(App f)"
)
PLAIN = {"main.c": MAIN.replace("VERSION", ""), "main.cu": KERNEL, "f.c": "int f;"}


def plain_project(folder, cmake):
    return Project.at(folder).write(PLAIN | {"CMakeLists.txt": cmake})


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """gpuship in an environment of its own, which borrows only its dependencies from this one."""
    source = tmp_path / "source"
    for name in ("pipeline", "dockerfiles"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if request.param == "git":
        for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command, cwd=source)
        requirement = f"git+{source.as_uri()}"
    else:
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source)
        (requirement,) = tmp_path.glob("*.whl")
        assert {"gpuship/dockerfiles/runtime.Dockerfile", "gpuship/compat/data/cuda.json"} <= set(
            zipfile.ZipFile(requirement).namelist()
        )
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python", "install", "--no-deps", requirement)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "venv/bin/patchelf").symlink_to(Path(sys.executable).with_name("patchelf"))
    shutil.rmtree(source)
    assert str(tmp_path) in run(tmp_path / "venv/bin/python", "-c", "import gpuship; print(gpuship.__file__)").stdout
    return tmp_path / "venv/bin/gpuship"


def test_init_then_release_with_no_edit(installed, tmp_path):
    for name, cmake, target in (("c", CMAKE, "linux-x86_64-cpu"), ("cuda", CUDA_CMAKE, "linux-x86_64-cuda-12.8")):
        project = plain_project(tmp_path / name, cmake)
        run(installed, "init", cwd=project.folder)
        run(installed, "release", "--version", "0.1.0", cwd=project.folder)
        assert [each["id"] for each in project.manifest("0.1.0")["targets"]] == [target]


@pytest.mark.parametrize(
    ("cmake", "gpus"),
    [(OPTIONAL, [[], ["7.5", "8.0", "8.6", "8.9", "9.0", "12.0"]]), (NO_INSTALL, [[]]),
     (CUDA_CMAKE.replace("add_exec", 'set(CMAKE_CUDA_ARCHITECTURES "70;86")\nadd_exec'), [["7.0", "8.6"]])],
    ids=["optional CUDA", "no install rules", "its own architectures"],
)  # fmt: skip
def test_init_reads_the_project(tmp_path, cmake, gpus):
    project = plain_project(tmp_path, cmake)
    project("init")
    project("release", "--version", "1")
    (manifest,) = (project / "dist/store").glob("*/1/manifest.json")
    assert [each["supports"]["gpus"] for each in json.loads(manifest.read_text())["targets"]] == gpus


def test_init_turns_off_what_a_release_does_not_need(tmp_path):
    options = 'option(APP_BUILD_TESTS "" ON)\noption(APP_NO_TESTS "" ON)\noption(APP_LATEST "" ON)\ninclude(CTest)'
    project = plain_project(tmp_path, CMAKE + options)
    project("init")
    assert make_plan(project / "matrix.yaml").parts[0].recipe.cmake == {
        "APP_BUILD_TESTS": "OFF",
        "BUILD_TESTING": "OFF",
    }


def test_init_overwrites_nothing(tmp_path):
    project = plain_project(tmp_path, CMAKE).write({"tasks.py": "mine"})
    assert project.json("init")["kept"] == ["tasks.py"] and (project / "tasks.py").read_text() == "mine"
    assert project.json("init")["written"] == []


@pytest.mark.parametrize("task", collection().task_names)
def test_help_never_runs_a_task(project, task):
    shutil.copy(ROOT / "tasks.py", project.folder)
    assert "--json" in project(task, "--help").stdout
    assert "--json" in run(sys.executable, "-m", "invoke", task, "--help", cwd=project.folder).stdout
    assert not (project / "build").exists()


def test_plan_and_check_need_no_heavy_library(project, tmp_path):
    for name in ("boto3", "docker", "rattler", "cryptography", "jinja2", "nox", "pypi_simple"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    project("plan", env={"PYTHONPATH": str(tmp_path)})
    project("check", os.path.realpath("/bin/sh"), env={"PYTHONPATH": str(tmp_path)})
    assert gpuship("--version").stdout.startswith("gpuship 0.")
