"""Verdicts on GPU code, from binaries that real toolkits build."""

import csv
import functools
import json
import shutil
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuship.audit.check import check
from gpuship.binaries import fatbin
from gpuship.compat.machines import parse_machine
from kit.project import CUDA_CMAKE, KERNEL, Project, gpuship
from kit.tools import cc, cuda, linux_tool, nvcc, run

# Each row was built and then run on an H100 with driver 580.178.04.
with (Path(__file__).parent / "data" / "h100.tsv").open() as table:
    TRUTH = list(csv.DictReader(table, delimiter="\t"))
SECOND = """
#ifndef NO_KERNEL
__global__ void add(int* p) { *p += 1; }
void second(int* p) { add<<<1, 1>>>(p); }
#else
void second(int* p) { cudaMemset(p, 0, 4); }
#endif
"""


def gencode(*codes):
    return " ".join(f"-gencode arch=compute_{code.partition('_')[2]},code={code}" for code in codes)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "first.cu").write_text(KERNEL)
    (folder / "second.cu").write_text(SECOND)

    @functools.cache
    def compile_one(toolkit, name, flags):
        output = tmp_path_factory.mktemp("object") / f"{name}.o"
        nvcc(toolkit, *flags.split(), "-c", folder / f"{name}.cu", "-o", output)
        return output

    @functools.cache
    def link(toolkit, flags, second=None):
        objects = [compile_one(toolkit, "first", flags), *([compile_one(toolkit, "second", second)] if second else [])]
        app = tmp_path_factory.mktemp("app") / "app"
        nvcc(toolkit, *flags.split(), *objects, "-o", app)
        return app

    link.compile = compile_one
    return link


def judged(path, spec):
    report = check(path, [parse_machine(spec)])
    (machine,) = report.machines
    return machine.gpu_code, machine.cuda_error, [each for each in report.findings if each.severity == "error"]


@pytest.mark.parametrize("row", TRUTH, ids=lambda row: f"{row['case']}-{row['toolkit']}")
def test_the_verdict_is_the_real_gpus(build, row):
    app = build(row["toolkit"], row["flags"], row["flags"] if row["second_flags"] == "-" else row["second_flags"])
    verdict, number, errors = judged(app, "gpu=9.0,driver=580.178.04")
    assert verdict == row["gpu_code"]
    assert number == int(row["cuda_error"]) or "-rdc" in row["flags"]  # there the driver's number is another
    assert bool(errors) == (verdict == "fails")


@pytest.mark.parametrize(
    ("toolkit", "flags", "machine", "verdict", "number", "code"),
    [
        ("12.8", gencode("compute_75"), "gpu=T4,driver=550.54.15", "fails", 222, "ptx-too-new"),
        ("12.8", gencode("compute_75"), "gpu=T4,driver=570.26", "jit", 0, None),
        ("12.4", gencode("compute_75"), "colab-t4", "jit", 0, None),
        ("12.8", gencode("sm_75", "sm_89", "compute_75"), "gpu=H100,driver=550", "fails", 222, "ptx-too-new"),
        ("12.8", gencode("sm_75", "sm_89", "compute_75"), "gpu=T4,driver=550", "native", 0, None),
        ("12.8", gencode("sm_80"), "gpu=T4", "fails", 209, "gpu-not-covered"),
        ("12.8", gencode("sm_80"), "gpu=8.9,driver=525.60.13", "native", 0, None),
        ("12.8", gencode("sm_80"), "gpu=8.0,driver=520", "fails", 35, "driver-too-old"),
        ("13.0", gencode("compute_90a"), "gpu=12.0,driver=580", "fails", 209, "gpu-not-covered"),
        ("13.0", gencode("sm_100a"), "gpu=10.3,driver=580", "fails", 209, "gpu-not-covered"),
        ("13.0", gencode("sm_100a"), "gpu=10.0,driver=580", "native", 0, None),
        ("13.0", gencode("compute_100"), "gpu=10.3,driver=580", "jit", 0, None),
        ("13.0", gencode("sm_120f"), "gpu=12.1,driver=580", "native", 0, None),
        ("13.0", gencode("compute_100f"), "gpu=11.0,driver=580", "fails", 209, "gpu-not-covered"),
        ("13.0", gencode("compute_75"), "gpu=T4,driver=550", "fails", 35, "driver-too-old"),
        ("13.0", gencode("compute_75"), "driver=550", "fails", 35, "driver-too-old"),
        ("12.8", gencode("sm_80") + " --compress-mode=size", "gpu=8.0,driver=535", "fails", 200, "compression-too-new"),
        ("12.8", gencode("sm_80") + " --compress-mode=size", "gpu=8.0,driver=550", "native", 0, None),
        ("12.8", gencode("sm_61"), "gpu=GTX 1080,driver=590", "fails", 100, "driver-lacks-gpu"),
        ("12.8", gencode("compute_75"), "gpu=14.0,driver=700", "unknown", 0, "gpu-code-unknown"),
        ("12.8", gencode("sm_80"), "gpu=none", "none", 0, None),
    ],
)
def test_the_drivers_rules(build, toolkit, flags, machine, verdict, number, code):
    found, error, findings = judged(build(toolkit, flags), machine)
    assert (found, error, [each.code for each in findings]) == (verdict, number, [code] if code else [])


def test_code_that_only_some_objects_have_is_counted(build):
    (finding,) = judged(build("12.8", gencode("sm_90"), gencode("sm_80")), "gpu=H100")[2]
    assert "1 of 2 fatbins lack it" in finding.message
    assert "-gencode arch=compute_90,code=sm_90" in finding.remedy


def test_nvidias_libraries_may_have_a_fatbin_for_each_architecture(build, tmp_path):
    app = build("12.8", gencode("sm_90"), gencode("sm_80"))
    assert judged(shutil.copy(app, tmp_path / "libcublasLt.so.12"), "gpu=H100")[0] == "native"
    assert judged(tmp_path / "libcublasLt.so.12", "gpu=T4")[0] == "fails"


def test_static_libraries_are_read(build, tmp_path):
    run(linux_tool("ar"), "rcs", tmp_path / "libk.a", build.compile("12.8", "first", gencode("sm_80")))
    assert [judged(tmp_path / "libk.a", f"gpu={gpu}")[0] for gpu in ("A100", "T4")] == ["native", "fails"]


def test_a_toolkit_that_miscompiles_is_a_warning(build):
    codes = [[each.code for each in check(build(v, gencode("sm_90")), []).findings] for v in ("13.2", "13.0")]
    assert codes == [["toolkit-miscompiles"], []]


def patched(app, folder, offset, layout, value):
    """A copy with one field of its last fatbin's first entry changed."""
    data = bytearray(app.read_bytes())
    struct.pack_into(layout, data, data.rindex(fatbin.MAGIC + b"\1\0\x10\0") + 16 + offset, value)
    (folder / "app").write_bytes(data)
    (folder / "app").chmod(0o755)
    return folder / "app"


@pytest.mark.parametrize(("offset", "value"), [(0, 0x100), (26, 12)], ids=["a --concat entry", "PTX 12"])
def test_what_is_newer_than_the_tables_is_unknown(build, tmp_path, offset, value):
    app = patched(build("12.8", gencode("compute_75")), tmp_path, offset, "<H", value)
    verdict, _, findings = judged(app, "gpu=T4,driver=999")
    assert (verdict, [each.code for each in findings]) == ("unknown", ["gpu-code-unknown"])


def test_a_shared_runtime_needs_its_driver_too(tmp_path):
    shutil.copy(cuda("13.0") / "lib" / "libcudart.so.13", tmp_path)
    code = "int cudaFree(void*); int main() { return cudaFree(0); }"
    cc(tmp_path / "app", code, tmp_path / "libcudart.so.13", "-Wl,-rpath,$ORIGIN")
    assert [judged(tmp_path, f"gpu=T4,driver={driver}")[1] for driver in (550, 580)] == [35, 0]
    assert check(tmp_path, []).needs.driver == "580"


@pytest.fixture(scope="module")
def real_fatbin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fatbin")
    (folder / "k.cu").write_text(KERNEL)
    nvcc("12.8", "-fatbin", *gencode("sm_80", "compute_80").split(), "-Xfatbin=-compress-all", "k.cu", cwd=folder)
    return (folder / "k.fatbin").read_bytes()


@given(st.lists(st.tuples(st.integers(0, 200) | st.integers(0, 1500), st.integers(0, 255)), max_size=4), st.data())
def test_a_damaged_fatbin_is_read_or_refused(real_fatbin, edits, data):
    damaged = bytearray(real_fatbin[: data.draw(st.just(None) | st.integers(1, len(real_fatbin)))])
    for at, byte in edits:
        damaged[at % len(damaged)] = byte
    try:
        found = list(fatbin.containers(bytes(damaged), (0, len(damaged))))
        results = [fatbin.inspect(bytes(damaged), entries) for entries in found]
    except ValueError:
        assert damaged != real_fatbin
        return
    assert all(entry.offset + entry.stored_size <= len(damaged) for entries in found for entry in entries)
    assert damaged != real_fatbin or results == [(True, "12.8")]


COLAB = "name: app\nmatrix: {toolkit: [cuda-12.8]}\nsupports: {machines: [colab-t4]}\nparts: {app: {toolkit: cuda}}\n"


def test_the_colab_case(build, tmp_path):
    refusal = json.loads(
        gpuship("check", build("12.8", gencode("compute_75")), "--machine", "colab-t4", "--json", status=1).stdout
    )
    assert refusal["machines"] == [{"machine": "colab-t4", "gpu_code": "fails", "cuda_error": 222}]
    assert "oldest setup" in refusal["findings"][0]["message"]
    assert "code=sm_75" in refusal["findings"][0]["remedy"]

    project = Project(
        tmp_path, {"CMakeLists.txt": CUDA_CMAKE, "main.cu": KERNEL, "matrix.yaml": COLAB + "archive: app"}
    )
    project("release", "--version", "1")
    assert "native" in project("check", "dist/store/app/1/app.tar.gz", "--machine", "colab-t4").stdout
    assert "7.5 (T4)" in project("check", "dist/store/app/1/app.tar.gz").stdout


def test_a_project_that_overwrites_the_architectures_is_stopped_until_waived(tmp_path):
    cmake = CUDA_CMAKE.replace("add_exec", "set(CMAKE_CUDA_ARCHITECTURES 80)\nadd_exec")
    config = COLAB.replace("machines: [colab-t4]", "cuda-12.8: {gpus: [V100, T4, A100, H100], driver: 570}")
    project = Project(tmp_path, {"CMakeLists.txt": cmake, "main.cu": KERNEL, "matrix.yaml": config})
    findings = {each["code"]: each for each in project.json("release", "--version", "1", status=1)["findings"]}
    assert set(findings) == {"gpu-not-covered", "gpu-not-native"}
    assert "V100" in findings["gpu-not-covered"]["message"] and "T4" in findings["gpu-not-covered"]["message"]
    assert not (project / "dist/store/app").exists()

    waiver = {"code": "gpu-not-covered", "file": "bin/app", "reason": "a helper"}
    project.write({"matrix.yaml": config.replace("driver:", "jit: true, driver:") + f"allow: [{json.dumps(waiver)}]"})
    project("release", "--version", "1")
    assert project.manifest("1")["targets"][0]["waived"] == [waiver]


@pytest.mark.parametrize(("toolkit", "code"), [("13.0", "toolkit-mismatch"), (None, "gpu-code-missing")])
def test_a_wrong_label_stops_the_release(build, tmp_path, toolkit, code):
    project = Project(tmp_path, {"matrix.yaml": COLAB.replace("cuda}", "cuda, run: [cp, app, '{out}']}")})
    shutil.copy(
        build(toolkit, gencode("sm_75")) if toolkit else cc(tmp_path / "x/app", "int main(){}"), project / "app"
    )
    assert code in [each["code"] for each in project.json("audit", status=1)["findings"]]
