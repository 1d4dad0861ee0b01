"""Every shipped library is loaded once, with no config. Each fault has a twin that must pass."""

import pytest

from kit.project import HEAD, evidence_of
from kit.scripted import prebuilt
from kit.tools import cc, import_library, qemu

MAIN = ("int main(void) {}",)
LARGE_TLS = '__thread char pool[65536] __attribute__((tls_model("initial-exec"))); char* get(void) { return pool; }'
AVX2 = '__asm__("vpaddd %ymm0, %ymm0, %ymm0");'
CUDA = "name: app\nmatrix: {toolkit: cuda-12.8, MORE}\nallow: [{code: gpu-code-missing, file: ., reason: plain C}]\n"
PLATFORMS = {
    "linux": ("os: linux", "lib/libNAME.so", {}),
    "aarch64": ("arch: aarch64", "lib/libNAME.so", {"arch": "aarch64"}),
    "windows": ("os: windows", "bin/NAME.dll", {}),
}


def at_load(code):
    return f"#include <stdlib.h>\nint cuInit(int);\n__attribute__((constructor)) static void start(void) {{ {code} }}"


def loadings(document):
    """By library: "loads", or the worst that happened."""
    found = {}
    for (test, _), each in sorted(evidence_of(document).items(), key=lambda item: not item[1]["passed"]):
        outcome = "not run: " if each["kind"] == "not-run" else "failed: "
        found[test.removeprefix("loading ")] = "loads" if each["passed"] else outcome + each["reason"]
    return found


def assert_start(found, expected):
    assert {name: outcome[: len(expected.get(name, ""))] for name, outcome in found.items()} == expected, found


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_library_that_crashes_as_it_loads_stops_the_release(tmp_path, platform):
    matrix, path, target = PLATFORMS[platform]
    codes = {"sound": "", "crashes": "*(volatile int*)0 = 1;", "exits": "exit(0);"}
    files = {path.replace("NAME", name): (at_load(code),) for name, code in codes.items()}
    project = prebuilt(tmp_path, files, head=f"name: app\nmatrix: {{{matrix}}}\n", **target)
    assert_start(
        loadings(project.json("release", status=1)), dict(zip(files, ["loads", "failed", "failed"], strict=True))
    )


def test_static_tls_is_a_fault_only_in_a_library_that_is_opened(tmp_path):
    files = {"lib/libplugin.so": (LARGE_TLS,), "lib/liblinked.so": (LARGE_TLS,)}
    files["bin/app"] = ("char* get(void); int main(void) { return *get(); }", "{lib/liblinked.so}")
    project = prebuilt(tmp_path, files)
    found = loadings(project.json("release", status=1))
    assert found["lib/liblinked.so"] == "loads" and "static TLS" in found["lib/libplugin.so"]
    assert "-ftls-model=initial-exec" in project("release", status=1).stderr

    waiver = "allow: [{code: library-does-not-load, file: libplugin.so, reason: for LD_PRELOAD}]\nparts:"
    project.edit("matrix.yaml", "parts:", waiver)
    assert_start(loadings(project.json("release")), {"lib/liblinked.so": "loads", "lib/libplugin.so": "not run"})


def test_libraries_are_loaded_on_the_promised_cpu(tmp_path):
    qemu("x86_64")
    files = {"bin/app": MAIN, "lib/libcpu-haswell.so": (at_load(AVX2),), "lib/liblater.so": (f"void f() {{ {AVX2} }}",)}
    sound = prebuilt(tmp_path / "sound", files)
    assert_start(loadings(sound.json("release")), {"lib/libcpu-haswell.so": "not run", "lib/liblater.so": "loads"})
    broken = prebuilt(tmp_path / "broken", {"lib/libresolver.so": (at_load(AVX2),)})
    assert "past the promised CPU" in broken("release", status=1).stderr


@pytest.mark.parametrize("platform", ["linux", "windows"])
def test_a_stand_in_takes_the_drivers_place(tmp_path, platform):
    matrix, path, _ = PLATFORMS[platform]
    if platform == "linux":
        driver = [str(cc(tmp_path / "libcuda.so.1", "int cuInit(int flags) { return 0; }")), "-Wl,-z,now"]
    else:
        driver = [str(import_library(tmp_path / "cuda.lib", "nvcuda.dll", "cuInit"))]
    codes = {
        "tolerates": ("if (!cuInit(0)) abort();", "loads"),
        "insists": ("if (cuInit(0)) abort();", "not run"),
        "crashes": ("*(volatile int*)0 = 1; cuInit(0);", "failed"),
    }
    files = {path.replace("NAME", name): (at_load(code), *driver) for name, (code, _) in codes.items()}
    project = prebuilt(tmp_path / "p", files, head=CUDA.replace("MORE", matrix))
    expected = {path.replace("NAME", name): outcome for name, (_, outcome) in codes.items()}
    assert_start(loadings(project.json("smoke", status=1)), expected)


def test_a_backend_in_a_subfolder_may_reach_the_driver_through_the_programs_folder(tmp_path):
    driver = import_library(tmp_path / "cuda.lib", "nvcuda.dll", "cuInit")
    files = {
        "bin/app.exe": MAIN,
        "bin/helper.dll": ("int cuInit(int); int help(void) { return cuInit(0); }", str(driver)),
        "lib/backends/gpu.dll": ("int help(void); int start(void) { return help(); }", "{bin/helper.dll}"),
    }
    project = prebuilt(tmp_path / "p", files, head=CUDA.replace("MORE", "os: windows"))
    assert loadings(project.json("release")) == {"lib/backends/gpu.dll": "loads"}


def test_the_stand_in_for_aarch64_answers_too(tmp_path):
    loader = cc(tmp_path / "libvulkan.so.1", "int vkCreateInstance(void) { return 0; }", arch="aarch64")
    codes = {"tolerates": "if (vkCreateInstance() != 100) abort();", "insists": "if (vkCreateInstance()) abort();"}
    files = {
        f"lib/lib{name}.so": ("int vkCreateInstance(void);\n" + at_load(code), str(loader))
        for name, code in codes.items()
    }
    project = prebuilt(tmp_path / "p", files, head="name: app\nmatrix: {arch: aarch64}\n", arch="aarch64")
    found = loadings(project.json("smoke", "--allow-not-run"))
    assert_start(found, {"lib/libtolerates.so": "loads", "lib/libinsists.so": "not run"})


def test_what_a_program_or_the_machine_supplies_is_no_fault(tmp_path):
    provided = cc(tmp_path / "libsite.so.1", "int site;")
    files = {
        "bin/app": ("int setting; void call(void) {} int main(void) {}", "-rdynamic"),
        "lib/libcalls.so": ("void call(void); void f(void) { call(); }",),
        "lib/libregisters.so": ("void call(void);\n" + at_load("call();"),),
        "lib/libreads.so": ("extern int setting; int f(void) { return setting; }",),
        "lib/libsited.so": ("extern int site; int f(void) { return site; }", str(provided)),
    }
    project = prebuilt(tmp_path / "p", files, head=HEAD + "supports: {provides: [libsite.so.1]}\n")
    expected = {"lib/libcalls.so": "loads", "lib/libreads.so": "not run", "lib/libsited.so": "not run"}
    expected["lib/libregisters.so"] = "not run"
    assert_start(loadings(project.json("release", "--version", "1")), expected)
    with_it = project.json("release", "--version", "1", env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert loadings(with_it)["lib/libsited.so"] == "loads"


def test_loading_is_no_test_and_satisfies_no_requirement(tmp_path):
    project = prebuilt(tmp_path, {"lib/liba.so": ("int a;",)}, head=HEAD + "publish: {require: {latest: run}}\n")
    assert "No test ran at all" in project("smoke", status=1).stderr
    assert "it has no test" in project("release", status=1).stderr
    assert project.stages("smoke", "--allow-not-run") == {}
