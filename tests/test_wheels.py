"""Python projects are released as wheels, by each kind of backend, and work where pip puts them."""

import email
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from gpuship.binaries.read import read_binary
from kit import python_projects as projects
from kit.project import Project
from kit.servers import serving_folder
from kit.tools import ROOT, TOOLS, path_with, run, system_compilers

LINUX = "matrix: {os: linux}"


def wheels_of(project, version="1", name="app"):
    targets = project.manifest(version, name)["targets"]
    paths = [project / f"dist/store/{name}" / wheel["path"] for target in targets for wheel in target["wheels"]]
    return {path.name: path for path in paths}


def names_in(wheel):
    return zipfile.ZipFile(wheel).namelist()


def requirements(wheel):
    (name,) = [name for name in names_in(wheel) if name.endswith("/METADATA")]
    return email.message_from_bytes(zipfile.ZipFile(wheel).read(name)).get_all("Requires-Dist", [])


def passes(project, version="1", name="app"):
    """The main run of each of the config's tests, by target."""
    targets = project.manifest(version, name)["targets"]
    return {
        (t["id"], each["test"]): each for t in targets for each in t["evidence"] if each["passed"] and not each["room"]
    }


def failure_of(project, *arguments):
    return project(*arguments, status=1, quotes_python=True).text


def released(project):
    project("release", "--version", "1")
    return project


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for name in ("nearest", "nearest-wheels"):
        shutil.copytree(ROOT / "examples" / name, folder / name, ignore=shutil.ignore_patterns("build", "dist"))
    project = Project.at(folder / "nearest-wheels")
    cache = {"CCACHE_DIR": str(folder / "ccache")}
    project("release", "--version", "1", "--target", "*-cuda-*", "--partial", env=cache)
    return project


@pytest.mark.xdist_group("sample wheels")
class TestTheSample:
    def test_has_a_wheel_for_each_python_and_system_that_passed_its_test(self, sample):
        tags = [
            f"cp{each}-cp{each}-{platform}"
            for each in (310, 312)
            for platform in ("manylinux_2_28_x86_64", "win_amd64")
        ]
        wheels = wheels_of(sample, name="nearest-wheels")
        assert sorted(wheels) == [f"nearest-1.0+cu128-{each}.whl" for each in tags]
        assert {tuple(requirements(wheel)) for wheel in wheels.values()} == {("nvidia-cuda-runtime-cu12>=12.8,<13",)}
        assert not [name for wheel in wheels.values() for name in names_in(wheel) if "cudart" in name]
        assert set(passes(sample, name="nearest-wheels")) >= {
            (f"{system}-x86_64-cuda-12.8", f"searches on the CPU (Python {python})")
            for system in ("linux", "windows")
            for python in ("3.10", "3.12")
        }
        assert (sample / "gpuship.lock").read_bytes() == (ROOT / "examples/nearest-wheels/gpuship.lock").read_bytes()

    @pytest.mark.parametrize("system", ["linux", "windows"])
    def test_compiles_its_kernel_for_the_first_python_only(self, sample, system):
        calls = (sample / f"build/parts/python-{system}-x86_64-cuda-12.8/build/.ccache-calls").read_text().split("# ")
        of_kernel = [call.split() for call in calls if "backends/cuda.cu" in call]
        assert ["cache_miss" in call for call in of_kernel] == [True, False]
        assert ["cache_miss" in call for call in calls if "module.c" in call] == [True, True]

    def test_is_not_built_or_tested_again(self, sample):
        assert sample.stages("smoke", "--target", "linux-*-cuda-*") == {}

    def test_passes_twine(self, sample):
        run(sys.executable, "-m", "twine", "check", "--strict", *wheels_of(sample, name="nearest-wheels").values())

    def test_finds_nvidias_runtime_in_another_folder_of_packages(self, sample, tmp_path):
        python = TOOLS.python("linux", "x86_64", "3.10") / "bin/python3"
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "--target"]
        with serving_folder(sample / "dist/store") as address:
            run(*pip, tmp_path / "ours", "--no-deps", "--index-url", f"{address}/nearest-wheels/whl/cu128/", "nearest")
        command = [python, "-c", "import nearest; print(len(nearest.best_rows(64, 3)))"]
        env = {"PYTHONPATH": f"{tmp_path / 'ours'}:{tmp_path / 'theirs'}"}
        assert "libcudart.so.12" in run(*command, env=env, status=1).stderr
        run(*pip, tmp_path / "theirs", "nvidia-cuda-runtime-cu12==12.8.90")
        assert run(*command, env=env).stdout == "3\n"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return released(projects.with_setuptools(tmp_path_factory.mktemp("plain")))


@pytest.mark.xdist_group("setuptools")
class TestSetuptools:
    def test_one_stable_abi_wheel_serves_both_pythons(self, plain, tmp_path):
        wheels = wheels_of(plain)
        assert sorted(wheels) == [
            f"plain_module-2.0-cp310-abi3-{each}.whl" for each in ("manylinux_2_28_x86_64", "win_amd64")
        ]
        assert len(passes(plain)) == 4
        assert (plain / "build/logs/py-linux-x86_64.log").read_text().count(" -m build ") == 1
        windows = zipfile.ZipFile(wheels["plain_module-2.0-cp310-abi3-win_amd64.whl"])
        needed = read_binary(Path(windows.extract("core/core.pyd", tmp_path))).needed
        assert [name for name in needed if name.startswith("python")] == ["python3.dll"]

    def test_auditwheel_agrees_with_the_tag(self, plain):
        wheel = wheels_of(plain)["plain_module-2.0-cp310-abi3-manylinux_2_28_x86_64.whl"]
        said = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).stdout.split())
        minor = said.partition('consistent with the following platform tag: "manylinux_2_')[2].partition("_")[0]
        assert int(minor) <= 28

    def test_libraries_have_names_of_their_own_and_their_licences(self, plain):
        for wheel in wheels_of(plain).values():
            bundled = [name.partition("/")[2] for name in names_in(wheel) if name.startswith("plain_module.libs/")]
            assert {"libgomp", "libstdc++"} <= {name.partition("-")[0] for name in bundled}
            assert not {"libgomp.so.1", "libstdc++.so.6", "libgomp-1.dll", "libstdc++-6.dll"} & set(bundled)
            assert any(".dist-info/licenses/libgomp/" in name for name in names_in(wheel))
        linux = plain.manifest("1")["targets"][0]
        assert {each["pack"] for each in linux["components"]} == {linux["wheels"][0]["sha256"]}
        assert linux["packs"] == []

    @pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
    def test_it_shares_a_process_with_the_machines_own_runtimes(self, plain, tmp_path, mode):
        zipfile.ZipFile(wheels_of(plain)["plain_module-2.0-cp310-abi3-manylinux_2_28_x86_64.whl"]).extractall(tmp_path)
        code = f"import ctypes; ctypes.CDLL('libstdc++.so.6', ctypes.{mode}); import core; print(core.describe())"
        assert run(sys.executable, "-c", code, cwd=tmp_path).stdout == "caught long=8 threads=1 1.5 optimised\n"

    def test_the_wheels_are_the_same_from_another_folder(self, plain, tmp_path):
        other = projects.with_setuptools(tmp_path / "a deeper/pröject")
        other("bundle", "--version", "1", env={"CCACHE_DIR": str(tmp_path / "ccache")})
        made = {path.name: path.read_bytes() for path in (other / "dist/packs").glob("*/*.whl")}
        assert made == {name: path.read_bytes() for name, path in wheels_of(plain).items()}


def test_meson_python_gets_its_options_and_the_targets_numpy(tmp_path):
    project = released(projects.with_meson(tmp_path, "matrix: {os: windows}"))
    (wheel,) = wheels_of(project).values()
    assert "shaped/core.cp312-win_amd64.pyd" in names_in(wheel)
    assert list(passes(project)) == [("windows-x86_64-cpu", "t (Python 3.12)")]


def test_a_wheel_that_links_the_driver_is_imported_with_a_stand_in(tmp_path):
    project = released(projects.with_nvcc(tmp_path))
    assert {name.split("-")[1] for name in wheels_of(project)} == {"1.0+mine.cu128"}
    notes = [note for each in passes(project).values() for note in each["notes"]]
    assert notes == [f"with a stand-in for the driver's {name}" for name in ("libcuda.so.1", "nvcuda.dll")]

    project.edit("matrix.yaml", "import kernels.core", "import kernels.core; assert kernels.core.start() == 0")
    said = project("smoke", "--version", "1", "--target", "linux-*", "--allow-not-run").text
    assert "it calls the GPU's driver, which this machine lacks" in " ".join(said.split())
    project.edit("matrix.yaml", "assert kernels.core.start() == 0", "import forgotten")
    assert "No module named 'forgotten'" in failure_of(project, "smoke", "--version", "1", "--target", "linux-*")


def test_nvidias_runtime_can_be_bundled_unchanged(tmp_path):
    project = projects.with_nvcc(tmp_path, "linux")
    project.edit("matrix.yaml", "wheel: 3.12", "wheel: {pythons: 3.12, bundle_nvidia: true}")
    (wheel,) = wheels_of(released(project)).values()
    assert "kernels.libs/libcudart.so.12" in names_in(wheel)
    assert requirements(wheel) == []


def small(folder, setup="", part="{wheel: 3.12}", code="import core"):
    source = projects.CUDA_MODULE.replace("cuInit(0)", "0")
    files = {"core.c": source, "matrix.yaml": projects.config(part, code, LINUX)}
    files["setup.py"] = (
        f"from setuptools import *\nsetup(name='s', version='1', ext_modules=[Extension('core', ['core.c'])], {setup})"
    )
    return projects.python_project(folder, files)


def test_a_test_sees_only_what_the_wheel_depends_on(tmp_path):
    project = small(tmp_path, "install_requires=['six', 'colorama; os_name == \"nt\"']", code="import core, six, pip")
    assert "No module named 'pip'" in failure_of(project, "smoke")
    project.edit("matrix.yaml", "pip", "colorama")
    assert "No module named 'colorama'" in failure_of(project, "smoke")


def test_a_wheel_whose_dependency_does_not_exist_is_not_published(tmp_path):
    project = small(tmp_path, "install_requires=['six>=999']")
    assert "cannot be installed" in project("release", "--version", "1", status=1).text
    unreachable = {"PIP_INDEX_URL": "http://127.0.0.1:9/simple", "UV_HTTP_RETRIES": "0"}
    shutil.rmtree(project / "dist/evidence")
    assert "not run" in project("smoke", "--version", "1", "--allow-not-run", env=unreachable).text


def test_a_package_that_the_build_lacks_is_named(tmp_path):
    project = small(tmp_path, "description=__import__('six').__name__")
    assert "requires: [six]" in failure_of(project, "build")
    project.edit("matrix.yaml", "wheel: 3.12", "wheel: {pythons: 3.12, requires: six}")
    project("build")


def test_the_machines_own_python_builds_and_tests_with_system_toolchains(tmp_path):
    project = small(tmp_path / "project", part=f"{{wheel: {sysconfig.get_python_version()}}}")
    project.edit("matrix.yaml", "name: app", "name: app\ntoolchains: system\narchive: app")
    with_headers = TOOLS.python("linux", "x86_64", sysconfig.get_python_version())  # Debian packages them apart
    run(with_headers / "bin/python3", "-m", "venv", "--without-pip", tmp_path / "venv")
    env = {"PATH": path_with(tmp_path / "venv/bin", system_compilers(tmp_path / "tools"))}
    assert "Install build for that Python" in project("build", env=env, status=1).text
    run(
        find_uv_bin(),
        "pip",
        "install",
        "--system-certs",
        "--python",
        tmp_path / "venv/bin/python",
        "build",
        "setuptools",
    )
    said = project("release", "--version", "1", env=env).stdout
    assert len(passes(project)) == 1
    assert "For pip: s==1." in said and "`archive` makes no file for linux-x86_64-cpu" in said


def test_a_python_that_the_project_rules_out_is_refused_before_any_build(tmp_path):
    project = small(tmp_path).write({"pyproject.toml": "[project]\nrequires-python = '>=3.13'"})
    assert "Take 3.12 out of `pythons`" in project("lock", status=2).text


def test_a_backend_that_cannot_build_for_windows_is_refused_before_it_runs(tmp_path):
    project = small(tmp_path, part="{wheel: {pythons: 3.12, requires: maturin}}")
    project.edit("matrix.yaml", "os: linux", "os: windows")
    assert "would download Microsoft's SDK" in project("lock", status=2).text


def test_cmake_finds_and_compiles_what_a_package_of_the_build_brings(tmp_path):
    files = {"pyproject.toml": projects.NANOBIND_PROJECT, "CMakeLists.txt": projects.NANOBIND_CMAKE}
    files["core.cpp"] = '#include <nanobind/nanobind.h>\nNB_MODULE(core, m) { m.def("f", [] { return 42; }); }'
    files["matrix.yaml"] = projects.config("{wheel: 3.12}", "import core; assert core.f() == 42", LINUX)
    said = projects.python_project(tmp_path, files)("release", "--version", "7").stdout
    assert "For pip: bound==1.0." in said


def test_a_stable_abi_tag_is_held_to_its_oldest_python(tmp_path):
    project = small(tmp_path, "options={'bdist_wheel': {'py_limited_api': 'cp39'}}")
    project.edit("core.c", "PyLong_FromLong(0)", "PyType_GetName(&PyLong_Type)")
    assert "needs PyType_GetName" in project("audit", status=1).text
    project.edit("setup.py", "cp39", "cp311")
    project("audit")


def test_a_module_that_was_not_built_or_cannot_be_imported_is_not_published(tmp_path):
    project = small(tmp_path, code="pass")
    project.edit("core.c", "FromLong(0)", "FromLong(cuInit(0))")
    project.edit("core.c", "cuInit", "forgotten")
    assert "undefined symbol: forgotten" in project("release", "--version", "1", status=1).text
    project.edit("setup.py", "['core.c']", "['core.c'], optional=True")
    project.write({"core.c": "#error"})
    assert "has no native file" in project("release", "--version", "1", status=1).text


def test_a_compiled_package_and_a_program_find_their_libraries_on_windows(tmp_path):
    code = "import subprocess, sysconfig, core.inner; subprocess.check_call(sysconfig.get_path('scripts') + '/tool')"
    files = {"setup.py": projects.PROGRAM_SETUP, "core.cpp": projects.MODULE, "core/inner.py": ""}
    files |= {"tool.c": "int f(void); int main(void) { return f(); }", "f.c": "int f(void) { return 0; }"}
    files["matrix.yaml"] = projects.config("{wheel: 3.12}", code, "matrix: {os: windows}")
    assert len(passes(released(projects.python_project(tmp_path, files)))) == 1


def test_a_windows_program_that_needs_nvidias_wheel_is_an_error(tmp_path):
    project = projects.with_nvcc(tmp_path, "windows")
    link = (
        """subprocess.check_call(["nvcc", "tool.cu", "-o", "kernels/tool.exe"])\nsetup(package_data={"": ["*.exe"]}, """
    )
    project.edit("setup.py", "setup(", link)
    project.write({"tool.cu": "int main() { return cudaDeviceReset(); }"})
    assert "bundle_nvidia: true" in project("audit", status=1).text


def test_a_library_of_a_needed_part_is_bundled(tmp_path):
    project = small(tmp_path, code="import core; assert core.start() == 42")
    project.edit("core.c", "FromLong(0)", "FromLong(cuInit(0))")
    project.edit("setup.py", "['core.c']", "['core.c'], libraries=['answer']")
    library = "base: {run: [gcc, -shared, -fPIC, answer.c, -o, '{out}/libanswer.so']}"
    wheel = "py: {wheel: 3.12, needs: base, env: {LDFLAGS: '-L{parts.base}'}}"
    project.edit("matrix.yaml", "py: {wheel: 3.12}", f"{library}, {wheel}")
    project.write({"answer.c": "int cuInit(unsigned flags) { return 42; }"})
    (made,) = wheels_of(released(project)).values()
    assert [name for name in names_in(made) if name.startswith("s.libs/libanswer-")]
    assert len(project.manifest("1")["targets"][0]["packs"]) == 1


def test_the_plan_names_each_target_that_archive_makes_no_file_for(tmp_path):
    project = small(tmp_path)
    assert "archive" not in project("plan").text
    parts = "parts: {wheel: {wheel: 3.12}, tool: {when: {os: windows}, run: [make]}}"
    project.write({"matrix.yaml": f"name: app\nmatrix: {{os: [linux, windows]}}\narchive: app\n{parts}\n"})
    said = project("plan")
    assert "`archive` makes no file for linux-x86_64-cpu, since" in said.stdout and not said.stderr


@pytest.mark.parametrize(
    ("part", "said"),
    [
        ("{wheel: {}}", "This names no Python"),
        ("{wheel: [3.1]}", "Write it like 3.12"),
        ("{wheel: [3.13t]}", "Free-threaded"),
        ("{wheel: 3.12, run: [make]}", "does not go with `wheel`"),
        ("{wheel: {pythons: 3.12, requires: ['--index-url=x']}}", "not a package of a Python index"),
    ],
)
def test_a_config_that_cannot_be_meant_is_refused(tmp_path, part, said):
    assert said in small(tmp_path, part=part)("plan", status=2).text
