"""What a build reads counts, wherever it is, and a build that cannot be observed is never reused."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import uuid

import pytest

from gpuship.build.left_out import OURS_IN_BUILD, OURS_IN_DIST
from kit.project import CMAKE, HEAD, MAIN, Project, committed, git
from kit.servers import serving_folder, wait_until
from kit.tools import ROOT, cc, run

PART = "app-linux-x86_64"
PRINTS_VALUE = '#include <stdio.h>\n#include <value.h>\nint main(void) { printf("%d", VALUE); }\n'
# Refuses ptrace, as many a container's profile does.
NO_PTRACE = r"""
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char** words) {
  struct sock_filter rules[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
    BPF_STMT(BPF_RET, 0x00050001),
    BPF_STMT(BPF_RET, 0x7fff0000),
  };
  struct sock_fprog filter = {4, rules};
  prctl(38, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, 2, &filter);
  return execv(words[1], words + 1);
}
"""


def value_project(folder, cmake="", config="parts: {app: {}}", **files):
    """Its program prints the VALUE of the first value.h in `first` and `include`, which lie outside its source."""
    lists = CMAKE + f"target_include_directories(app PRIVATE ../first ../include)\n{cmake}"
    source = {"src/CMakeLists.txt": lists, "src/main.c": PRINTS_VALUE, "include/value.h": "#define VALUE 1"}
    return Project(folder, source | {"matrix.yaml": f"{HEAD}source: src\n{config}"} | files)


def out(project):
    return project / "build/parts" / PART / "out"


def printed(project, **options):
    project("bundle", "--version", "1", **options)
    return run(out(project) / "bin/app").stdout


def why_built(project):
    return project.stages("bundle", "--version", "1").get(f"build {PART}")


def test_explain_names_the_outside_file_and_shows_the_effort(tmp_path):
    project = value_project(tmp_path, "target_sources(app PRIVATE other.c)", **{"src/other.c": "int other;"})
    assert why_built(project) and not why_built(project)
    project.write({"include/value.h": f"#define VALUE 2 /* {uuid.uuid4()}, so that no cache has it */"})
    said = project("bundle", "--version", "1", "--explain").stderr
    assert "because include/value.h changed" in said
    assert "compile cache: 1 of 2 files were hits (50%)" in said
    assert re.search(r"slowest: .*main\.c [\d.]+ s", said)


def test_a_hit_has_the_inputs_of_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    for name, hits in (("miss", 0), ("hit", 1)):
        project = value_project(tmp_path / name)
        assert f"compile cache: {hits} of 1" in project("bundle", "--version", "1", "--explain").stderr
        assert not why_built(project.write({"include/unread.h": "", "README": ""}))
    assert printed(project.write({"first/value.h": "#define VALUE 2"})) == "2"


@pytest.mark.parametrize("cmake", ["", "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)"])
def test_a_new_header_that_hides_an_old_one_is_no_hit(tmp_path, cmake):
    project = value_project(tmp_path, cmake, **{"first/other.h": ""})
    assert printed(project) == "1"
    assert printed(project.write({"first/value.h": "#define VALUE 2"})) == "2"


def test_without_ptrace_every_run_builds_and_says_so(tmp_path):
    project = value_project(tmp_path / "p")
    command = [cc(tmp_path / "no-ptrace", NO_PTRACE), sys.executable, "-m", "gpuship", "bundle", "--version", "1"]
    for value in "12":
        project.write({"include/value.h": f"#define VALUE {value}"})
        said = run(*command, cwd=project.folder, env=os.environ).stderr
        assert "is built on every run, since gpuship cannot see what it reads: ptrace" in said
        assert run(out(project) / "bin/app").stdout == value
    assert why_built(project) == "what it reads could not be observed"


def test_a_cmake_project_that_changes_its_source_gets_a_copy(tmp_path):
    cmake = "file(RENAME ${CMAKE_SOURCE_DIR}/conf.h ${CMAKE_SOURCE_DIR}/conf.h.included)"
    project = value_project(tmp_path, cmake, **{"src/conf.h": ""})
    assert printed(project) == "1" and not why_built(project)
    assert sorted(path.name for path in (project / "src").iterdir()) == ["CMakeLists.txt", "conf.h", "main.c"]
    assert printed(project.write({"include/value.h": "#define VALUE 2"})) == "2"


@pytest.mark.parametrize("name", ["src/main.c", "include/value.h"])
def test_an_edit_during_the_build_gives_no_result_even_if_it_is_undone(tmp_path, name):
    wait = f"touch {tmp_path}/compiled; until [ -e {tmp_path}/edited ]; do sleep 0.05; done"
    cmake = "add_custom_command(TARGET app POST_BUILD COMMAND sh ${CMAKE_SOURCE_DIR}/wait.sh)"
    project = value_project(tmp_path / "p", cmake, **{"src/wait.sh": wait})
    command = [sys.executable, "-m", "gpuship", "release", "--version", "1"]
    with subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE, text=True) as running:
        wait_until(lambda: (tmp_path / "compiled").exists() or running.poll() is not None)
        project.edit(name, "VALUE", "OTHER")
        project.edit(name, "OTHER", "VALUE")
        (tmp_path / "edited").touch()
        said = running.communicate()[1]
    assert running.returncode == 1 and f"{name} changed while {PART} was being built" in said
    assert not (project / "dist/store/app/1").exists()
    assert printed(project) == "1"


def test_a_glob_ships_nothing_that_is_left_out_of_the_source(tmp_path):
    config = HEAD + "parts: {app: {files: {bin: [app], doc: ['{source}/**/*.txt']}}}"
    files = {"a.txt": "", "env/pyvenv.cfg": "", "env/b.txt": "", "dist/c.txt": "", "matrix.yaml": config}
    project = Project(tmp_path, files)
    project("build")
    assert sorted(path.name for path in (out(project) / "doc").iterdir()) == ["CMakeLists.txt", "a.txt"]


@pytest.mark.parametrize("name", ["build/make.sh", ".github/make.sh", "dist/make.sh"])
def test_a_command_may_keep_its_script_where_gpuship_keeps_its_own(tmp_path, name):
    project = Project(tmp_path, {"matrix.yaml": HEAD + f"parts: {{app: {{run: [sh, {name}, '{{out}}']}}}}"})
    for value in "12":
        project.write({name: f'echo {value} > "$1/value"'})("build", "--version", "1")
        assert (out(project) / "value").read_text() == f"{value}\n"
    assert not why_built(project)


def test_a_builds_programs_get_the_same_memory_each_time(tmp_path):
    """nvcc's PTX depends on it, but only for large files and under load."""
    script = """
    for name in first second; do grep -E 'heap|stack' /proc/self/maps > "$1/$name"; done
    echo "$MALLOC_CONF" > "$1/allocator"
    """
    config = HEAD + "parts: {app: {run: [sh, make.sh, '{out}']}}"
    project = Project(tmp_path, {"matrix.yaml": config, "make.sh": script})
    project("build")
    first, second, allocator = ((out(project) / name).read_text() for name in ("first", "second", "allocator"))
    assert "[heap]" in first and first == second
    assert "dirty_decay_ms:-1" in allocator


def test_an_object_left_in_the_source_does_not_satisfy_make(tmp_path):
    config = HEAD + "parts: {app: {tools: [make], run: [make, app], files: {bin: ['{source}/app']}}}"
    project = Project(tmp_path, {"matrix.yaml": config, "Makefile": "app: app.o\n"})
    prints = '#include <stdio.h>\nint main(void) { printf("%s"); }'
    project.write({"app.c": prints % "new"})
    cc(project / "app.o", prints % "old", "-c")
    assert printed(project) == "new"


def test_gits_state_counts_only_for_a_project_that_asks_git(tmp_path):
    asks = "execute_process(COMMAND git describe --tags WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})"
    for cmake, why in ((asks, "git's state changed"), ("", None)):
        project = committed(value_project(tmp_path / str(len(cmake)), cmake), "v1")
        assert why_built(project) and not why_built(project)
        git(project, "commit", "--allow-empty", "-m", "More")
        assert why_built(project) == why


def test_packs_from_elsewhere_are_refused_where_an_outside_header_differs(tmp_path):
    value_project(tmp_path / "builder")("bundle", "--version", "1", "--save", tmp_path / "packs.tar")
    project = value_project(tmp_path / "publisher")
    arguments = ["publish", "--version", "1", "--load", tmp_path / "packs.tar"]
    project("audit", *arguments[1:])
    project.write({"include/value.h": "#define VALUE 2"})
    assert "include/value.h changed" in project(*arguments, status=2).stderr


def test_an_unpacked_download_that_was_edited_is_unpacked_again(tmp_path):
    with tarfile.open(tmp_path / "app.tgz", "w:gz") as tar:
        tar.add(value_project(tmp_path / "upstream").folder, "app-1.0")
    digest = hashlib.sha256((tmp_path / "app.tgz").read_bytes()).hexdigest()
    with serving_folder(tmp_path) as url:
        config = HEAD + f"source: {{url: '{url}/app.tgz', sha256: '{digest}'}}\nparts: {{app: {{dir: src}}}}"
        project = Project(tmp_path / "p", {"matrix.yaml": config})
        assert printed(project) == "1"
        (header,) = project.folder.glob("build/sources/*/include/value.h")
        header.write_text("#define VALUE 2")
        shutil.rmtree(project / "build/parts")
        assert printed(project) == "1"


def test_a_part_that_downloads_is_built_for_each_version(tmp_path):
    with serving_folder(tmp_path) as url:
        project = value_project(tmp_path / "p", f"file(DOWNLOAD {url}/value.h ${{CMAKE_BINARY_DIR}}/got/value.h)")
        project.edit("src/CMakeLists.txt", "../first", "${CMAKE_BINARY_DIR}/got")
        for value in "78":
            (tmp_path / "value.h").write_text(f"#define VALUE {value}")
            project("bundle", "--version", value)
            assert run(out(project) / "bin/app").stdout == value
        assert project.stages("bundle", "--version", "8") == {}


def test_gos_own_cache_does_not_hide_a_changed_c_header(tmp_path):
    go = 'package main\n\n// #cgo CFLAGS: -I../include\n// #include <value.h>\nimport "C"\nimport "fmt"\n'
    go += "func main() { fmt.Print(C.VALUE) }\n"
    config = "parts: {app: {tools: [go], run: [go, build, -o, '{out}/bin/app', .]}}"
    project = value_project(tmp_path, config=config, **{"src/main.go": go, "src/go.mod": "module app\ngo 1.21\n"})
    (project / "src/main.c").unlink()
    assert printed(project) == "1" and not why_built(project)
    assert printed(project.write({"include/value.h": "#define VALUE 2"})) == "2"


def test_every_folder_that_gpuship_makes_is_known_as_its_own():
    code = "".join(path.read_text() for path in (ROOT / "pipeline").rglob("*.py"))
    assert set(re.findall(r'(?:workspace|self)\.build / "(.+?)"', code)) | {".lock.holder"} == set(OURS_IN_BUILD)
    assert set(re.findall(r'workspace\.dist / "(.+?)"', code)) | {"store"} == set(OURS_IN_DIST)


def toolkit_project(folder, cmake, **files):
    """It reports on the search for NVIDIA's libraries, and builds no kernel."""
    config = "name: app\nmatrix: {os: [linux], toolkit: [cuda-12.8]}\nsupports: {cuda-12.8: {gpus: [T4]}}\n"
    parts = "source: src\nparts: {app: {toolkit: cuda}}"
    return Project(
        folder, {"matrix.yaml": config + parts, "src/CMakeLists.txt": CMAKE + cmake, "src/main.c": MAIN} | files
    )


def log_of_failure(project):
    """These projects end with an error, to save time."""
    project("bundle", "--version", "1", status=1)
    (log,) = (project / "build/logs").glob("app-*")
    return log.read_text()


def test_cmake_searches_for_few_of_the_libraries_that_a_toolkit_lacks(tmp_path):
    report = """
        find_package(CUDAToolkit REQUIRED)
        get_directory_property(variables CACHE_VARIABLES)
        foreach(variable ${variables})
          message("${variable}=${${variable}}")
        endforeach()
        get_directory_property(targets IMPORTED_TARGETS)
        message(FATAL_ERROR "${targets}")
    """
    log = log_of_failure(toolkit_project(tmp_path, report, **{"src/vendor/libnvjpeg.so": ""}))
    searched_in_vain = re.findall(r"^CUDA_(\w+)_LIBRARY=.*NOTFOUND$", log, re.MULTILINE)
    assert {"nvgraph", "nvjpeg"} <= set(searched_in_vain) and len(searched_in_vain) < 15
    assert "CUDA::cudart" in log and "CUDA::cufft" not in log
    assert log.count("$ cmake") == 1


@pytest.mark.parametrize(
    ("cmake", "ending"),
    [
        ("file(WRITE ${CMAKE_BINARY_DIR}/lib/lib${name}.so)", "STATUS"),
        ("file(WRITE ${CMAKE_BINARY_DIR}/lib/lib${name}.so)", "FATAL_ERROR"),
        ("list(APPEND CMAKE_FIND_ROOT_PATH ${CMAKE_SOURCE_DIR}/../outside)", "FATAL_ERROR"),
        ("include(../outside/find.cmake)", "FATAL_ERROR"),
    ],
    ids=["downloaded", "downloaded and required", "in another root", "searched for by an outside script"],
)
def test_a_library_that_the_source_never_names_is_still_found(tmp_path, cmake, ending):
    """Two searches stand for FindCUDAToolkit's many."""
    lists = f"""
string(CONCAT name cu fft)
{cmake}
find_library(CUDA_nvgraph_LIBRARY nvgraph)
find_library(CUDA_${{name}}_LIBRARY ${{name}})
message({ending} "${{CUDA_${{name}}_LIBRARY}}")
install(FILES absent DESTINATION .)
"""
    finds = "find_library(CUDA_cufft_LIBRARY cufft HINTS ${CMAKE_CURRENT_LIST_DIR}/lib NO_CMAKE_FIND_ROOT_PATH)"
    files = {"outside/lib/libcufft.so": "", "outside/find.cmake": finds}
    log = log_of_failure(toolkit_project(tmp_path, lists, **files))
    assert "lib/libcufft.so" in log and log.count("$ cmake -S") == 2
