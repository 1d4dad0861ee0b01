"""The installed package, and `init` on projects that it has not seen."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from gpuship.cli.tasks import collection
from gpuship.matrix.planner import make_plan
from gpuship.outputs.builder_image import requirements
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
PACKAGE = ROOT / "pipeline/gpuship"
NOT_FOR_IMPORT = {"gpuship.__main__", "gpuship.host.windows"}  # the first runs, and the second needs Windows
IMPORT_EACH = "import importlib, sys\nfor name in sys.argv[1:]: print(importlib.import_module(name).__file__)"


def plain_project(folder, cmake):
    return Project.at(folder).write(PLAIN | {"CMakeLists.txt": cmake})


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The `gpuship` of a new environment, which holds only what pip resolves from the declared dependencies."""
    folder = tmp_path_factory.mktemp(request.param)
    source = copy_of_the_source(folder / "source")
    requirement = {"wheel": as_wheel, "git": as_git_url}[request.param](source)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    run(sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "--no-compile", requirement)
    shutil.rmtree(source)
    return folder / "venv/bin/gpuship"


def copy_of_the_source(folder):
    for name in ("pipeline", "dockerfiles"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def as_wheel(source):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", source.parent, source)
    (wheel,) = source.parent.glob("*.whl")
    assert {"gpuship/dockerfiles/runtime.Dockerfile", "gpuship/compat/data/cuda.json"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    return wheel


def as_git_url(source):
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.xdist_group("installed")
def test_every_module_imports_with_only_the_declared_dependencies(installed):
    names = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in PACKAGE.rglob("*.py")}
    modules = sorted(name.removesuffix(".__init__") for name in names - NOT_FOR_IMPORT)
    # A library that is imported inside a function would otherwise be missed.
    modules += sorted(third_party_imports())
    files = run(installed.with_name("python"), "-I", "-c", IMPORT_EACH, *modules).stdout.splitlines()
    assert len(files) == len(modules)
    assert [file for file in files if not Path(file).is_relative_to(installed.parents[1])] == []


def third_party_imports():
    """The top-level names, wherever in a module they are imported."""
    modules = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - {"gpuship", *sys.stdlib_module_names}


def declared_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}


def test_each_imported_library_is_declared_and_not_only_brought_by_another():
    providers = metadata.packages_distributions()
    imported = {canonicalize_name(name) for module in third_party_imports() for name in providers[module]}
    assert "requests" in imported
    assert imported - declared_dependencies() == set()


def test_the_builder_image_gets_the_dependencies_and_no_extra():
    assert {canonicalize_name(Requirement(line).name) for line in requirements()} == declared_dependencies()


@pytest.mark.xdist_group("installed")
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


def test_check_starts_without_the_libraries_of_a_release(tmp_path):
    for name in ("invoke", "packaging", "psutil", "pydantic", "rich", "yaml"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    said = gpuship("check", os.path.realpath("/bin/sh"), "--machine", "this", env={"PYTHONPATH": str(tmp_path)})
    assert "No findings" in said.stdout


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_reader_that_stops_early_causes_no_traceback(project, flags):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed_pipe:
        command = [sys.executable, "-m", "gpuship", "plan", *flags]
        result = subprocess.run(command, cwd=project.folder, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (0, b"")
