"""The rules of smoke tests. A script stands in for the GPU here; test_real_gpu.py has a real one."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from kit.project import CONFIG, HEAD, Project, evidence_of
from kit.tools import cc, cuda, need, path_with, run, script

SH = "parts: {app: {run: [cp, -r, bin, '{out}']}}\n"
GPU = "name: app\nmatrix: {toolkit: cuda-12.8}\nsupports: {cuda-12.8: {gpus: [H100], driver: 550}}\n"
GPU += (
    "parts: {app: {toolkit: cuda, run: [cp, -r, bin, '{out}']}}\n"
    "allow: [{code: gpu-code-missing, file: ., reason: a script}]\n"
)


def scripted(folder, head, tests):
    """Each test is a script's text and the test's other keys."""
    project = Project(folder)
    for name, (text, _) in tests.items():
        script(project / "bin" / name, text)
    smoke = [{"name": name, "run": [f"bin/{name}"], **keys} for name, (_, keys) in tests.items()]
    return project.write({"matrix.yaml": f"{head}smoke: {json.dumps(smoke)}\n"})


def outcomes(document):
    return {test: each["reason"] or each["kind"] for (test, room), each in evidence_of(document).items() if not room}


def assert_outcomes(found, expected):
    assert {name: found[name] for name, start in expected.items() if not found[name].startswith(start)} == {}


def test_statuses_and_output(tmp_path):
    tests = {
        "text": ("echo a 1.5 >&2", {"expect": "a {version}"}),
        "other-version": ("echo a 105", {"match": "a {version}$"}),
        "three": ("exit 3", {"exit": 3}),
        "unexpected": ("exit 3", {}),
        "nonzero": ("exit 9", {"exit": "nonzero"}),
        "zero": ("true", {"exit": "nonzero"}),
        "crash": ("kill -SEGV $$", {"exit": "nonzero"}),
        "absent": ("", {"run": ["bin/typo"]}),
        "place": (
            'echo "$0 $SECRET/$OWN/$(ls)."',
            {"env": {"OWN": "{os}"}, "match": r"Ünï code 模型/bin/place /linux/\.$"},
        ),
        "cwd": ("ls cwd", {"cwd": "bin"}),
        "data": ('cat "$1/x"', {"run": ["bin/data", "{data.in}"], "data": {"in": "input"}, "expect": "hello"}),
    }
    project = scripted(tmp_path, HEAD + SH, tests).write({"input/x": "hello"})
    failures = {
        "other-version": "printed nothing",
        "unexpected": "exited with status 3, not 0",
        "zero": "exited with status 0",
    }
    failures |= {"crash": "was killed by Segmentation", "absent": "runs bin/typo, which is not in the packs"}
    found = outcomes(project.json("smoke", "--version", "1.5", status=1, env={"SECRET": "x"}))
    assert_outcomes(found, dict.fromkeys(tests, "native") | failures)


def test_a_hung_test_is_killed_with_all_its_children(tmp_path):
    hang = f"sleep 600 & echo $! > {tmp_path}/pids; (setsid sleep 600 & echo $! >> {tmp_path}/pids); wait"
    assert (
        "did not finish in 1 s"
        in scripted(tmp_path / "p", HEAD + SH, {"hang": (hang, {"timeout": 1})})("smoke", status=1).stderr
    )
    states = [Path(f"/proc/{pid}/stat") for pid in (tmp_path / "pids").read_text().split()]
    assert len(states) == 2 and all(not each.exists() or ") Z " in each.read_text() for each in states)


def test_a_server_runs_for_the_length_of_a_test(tmp_path):
    client = ["{python}", "-c", "import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}').status)"]

    def served(name):
        return {
            "run": client,
            "expect": "200",
            "serve": {"run": [f"bin/{name}", "{port}"], "ready": "http://127.0.0.1:{port}/"},
        }

    tests = {
        "up": (f"sleep 0.5; exec {sys.executable} -m http.server -b 127.0.0.1 $1", served("up")),
        "down": ("echo no model; exit 4", served("down")),
    }
    found = outcomes(scripted(tmp_path, HEAD + SH, tests).json("smoke", status=1))
    assert found == {"up": "native", "down": "has a server that exited with status 4 before it was ready\n  no model"}


def test_code_for_the_builders_cpu_is_caught(project):
    need("qemu-x86_64", "qemu-user")
    project.write(
        {"main.c": '#include <stdio.h>\nint main(void) { __asm__("vpaddd %ymm0, %ymm0, %ymm0"); puts("app"); }'}
    )
    assert "past the promised CPU" in project("smoke", status=1).stderr
    project.write({"matrix.yaml": CONFIG + "supports: {cpu: x86-64-v3}"})("smoke")


def test_no_test_at_all_is_a_failure(project):
    project.write({"matrix.yaml": HEAD + "parts: {app: {}}", "noxfile.py": "import gpuship\ngpuship.nox_sessions()"})
    assert "No test ran at all" in run(sys.executable, "-m", "nox", "-s", "smoke", cwd=project.folder, status=1).stdout


def test_a_program_that_needs_the_driver_is_not_run_without_one(tmp_path):
    project = Project(tmp_path, {"matrix.yaml": GPU + "smoke: [{name: starts, run: [bin/app]}]"})
    cc(
        project / "bin/app",
        "int cuInit(int); int main() { return cuInit(0); }",
        next(cuda("12.8").glob("targets/*/lib/stubs/libcuda.so")),
    )
    assert outcomes(project.json("release")) == {
        "starts": "bin/app needs libcuda.so.1 to start, which this machine lacks"
    }


def machine_with(folder, *gpus):
    lines = "\n".join(gpus or ["NVIDIA H100 80GB HBM3, 580.65.06, 9.0"])
    return {"PATH": path_with(script(folder / "nvidia-smi", f"cat <<E\n{lines}\nE").parent)}


ON_GPU = '[ -n "${CUDA_VISIBLE_DEVICES-all}" ]'


def test_a_gpu_test_must_prove_something(tmp_path):
    def compared(name, gpu, cpu, **keys):
        compare = {"run": [f"bin/{name}"], "values": r"v (.*)", "rate": r"(\S+)/s", "min_speedup": 10, **keys}
        return f"if {ON_GPU}; then echo '{gpu}'; else echo '{cpu}'; fi", {"gpu": True, "compare": compare}

    tests = {
        "strict": (f'{ON_GPU} && [ "$CUDA_DISABLE_PTX_JIT$CUDA_CACHE_DISABLE" = 11 ]', {"gpu": True}),
        "lenient": ("echo loaded CUDA backend", {"gpu": True, "expect": "CUDA"}),
        "unhides": (ON_GPU, {"gpu": True, "env": {"CUDA_VISIBLE_DEVICES": "0"}}),
        "hidden": (f"! {ON_GPU}", {"gpu": "hidden"}),
        "fast": compared("fast", "500/s v 1.0001 -2e3", "10/s v 1.0 -2000.5"),
        "slow": compared("slow", "50/s v 1", "10/s v 1"),
        "wrong": compared("wrong", "500/s v 1 2", "10/s v 1 2.1"),
        "nan": compared("nan", "500/s v nan", "10/s v nan"),
        "silent": compared("silent", "500/s", "10/s"),
        "only-agrees": compared("only-agrees", "9/s v 1", "9/s v 1", min_speedup=None),
    }
    document = scripted(tmp_path / "p", GPU, tests).json("smoke", status=1, env=machine_with(tmp_path))
    expected = {"strict": "gpu", "unhides": "gpu", "hidden": "native", "fast": "gpu", "slow": "is 5.00× as fast"}
    expected |= {"wrong": "disagrees with the CPU in number 2", "nan": "disagrees", "silent": "printed 0 numbers"}
    assert_outcomes(
        outcomes(document), expected | dict.fromkeys(["lenient", "only-agrees"], "passes with the GPU hidden too")
    )
    fast = evidence_of(document)["fast", ""]
    assert (fast["gpu"], fast["driver"], fast["speedup"]) == ("NVIDIA H100 80GB HBM3", "580.65.06", 50)


@pytest.mark.parametrize(
    ("gpus", "outcome"),
    [
        (["Tesla T4, 580.65.06, 7.5"], "this machine's Tesla T4 is not among"),
        (["NVIDIA H100, 535.1, 9.0"], "this machine's driver 535.1 is older"),
        (["NVIDIA-SMI has failed"], "this machine has no NVIDIA GPU"),
        (["Tesla T4, 580.65.06, 7.5", "NVIDIA H100, 580.65.06, 9.0"], "gpu"),
    ],
)
def test_only_a_promised_gpu_counts(tmp_path, gpus, outcome):
    project = scripted(tmp_path / "p", GPU, {"second": ('[ "$CUDA_VISIBLE_DEVICES" = 1 ]', {"gpu": True})})
    assert_outcomes(outcomes(project.json("release", env=machine_with(tmp_path, *gpus))), {"second": outcome})


def test_evidence_travels_and_is_void_for_other_bytes(tmp_path):
    test = {"gpu": True, "data": {"x": "input.txt"}, "run": ["bin/t", "{data.x}"], "expect": "hello"}
    head = GPU + "source: src\npublish: {require: {latest: [gpu]}}\n"
    builder = scripted(tmp_path / "builder", head, {"t": (f'{ON_GPU} && cat "$1"', test)}).write({"input.txt": "hello"})
    shutil.move(builder / "bin", builder / "src/bin")
    builder("bundle", "--version", "1", "--save", tmp_path / "packs.tar")
    assert "it needs linux on x86_64 with driver 550 or newer" in builder("release", "--version", "1", status=1).stderr

    # Neither has the source, the data, a toolchain or the lock.
    tester, publisher = (
        Project.at(tmp_path / name).write({"matrix.yaml": (builder / "matrix.yaml").read_text()}) for name in "ab"
    )
    bare, packs, results = (
        {"GPUSHIP_CACHE": str(tmp_path / "empty")},
        ("--load", tmp_path / "packs.tar"),
        tmp_path / "results.tar",
    )
    tester("smoke", "--version", "1", *packs, "--save", results, env=bare | machine_with(tmp_path))
    publisher("publish", "--version", "1", *packs, "--load", results, env=bare)
    assert [each["kind"] for each in publisher.manifest("1")["targets"][0]["evidence"]] == ["gpu"]
    assert not (tmp_path / "empty/toolchains").exists()

    builder.edit("src/bin/t", "cat", "cat -u")
    assert "out of date: the source changed" in builder("publish", "--version", "2", "--load", results, status=2).stderr
    assert "did not run on a GPU" in builder("publish", "--version", "2", status=1).stderr


def test_a_failure_from_another_machine_stops_the_release(tmp_path):
    project = scripted(tmp_path / "p", GPU, {"t": ("false", {"gpu": True})})
    project("smoke", status=1, env=machine_with(tmp_path))
    assert "NVIDIA H100" in project("release", status=1).stderr
