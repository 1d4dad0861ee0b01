"""The rules of smoke tests. A script stands in for the GPU here; test_real_gpu.py has a real one."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from kit.project import CONFIG, HEAD, Project, evidence_of
from kit.scripted import GPU, ON_GPU, SH, assert_outcomes, machine_with, outcomes, scripted
from kit.servers import wait_until
from kit.tools import cc, cuda, qemu, run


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
        "no-cwd": ("true", {"cwd": "typo"}),
        "quotes-the-loader": ("echo 'plugin: symbol lookup error'; exit 3", {"exit": 3}),
        "data": ('cat "$1/x"', {"run": ["bin/data", "{data.in}"], "data": {"in": "input"}, "expect": "hello"}),
    }
    project = scripted(tmp_path, HEAD + SH, tests).write({"input/x": "hello"})
    failures = {
        "other-version": "printed nothing",
        "unexpected": "exited with status 3, not 0",
        "zero": "exited with status 0",
        "no-cwd": "has the `cwd` typo, which is not a folder",
    }
    failures |= {"crash": "was killed by Segmentation", "absent": "runs bin/typo, which is not in the packs"}
    found = outcomes(project.json("smoke", "--version", "1.5", status=1, env={"SECRET": "x"}))
    assert_outcomes(found, dict.fromkeys(tests, "native") | failures)


@pytest.mark.parametrize("bare", [True, False])
def test_a_hung_test_is_killed_with_all_its_children(tmp_path, bare):
    seconds = f"600.{os.getpid()}{int(bare)}"
    hang = f"sleep {seconds} & (setsid sleep {seconds} &); echo started both; wait"
    said = scripted(tmp_path, HEAD + SH, {"hang": (hang, {"timeout": 3, "bare": bare})})("smoke", status=1).stderr
    assert "did not finish in 3 s\n  started both" in said
    assert not [each for each in psutil.process_iter(["cmdline"]) if seconds in (each.info["cmdline"] or ())]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_no_test_running_and_no_failure(tmp_path, ending):
    seconds = f"601.{os.getpid()}{ending:d}"
    project = scripted(tmp_path, HEAD + SH, {"hang": (f"sleep {seconds}", {})})

    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if seconds in (each.info["cmdline"] or ())]

    command = [shutil.which("env"), "--default-signal", sys.executable, "-m", "gpuship", "smoke"]
    with subprocess.Popen(command, cwd=project.folder, stderr=subprocess.PIPE, text=True) as running:
        wait_until(sleepers)
        running.send_signal(ending)
        said = running.communicate()[1]
    assert (running.returncode, sleepers()) == (130, [])
    assert "FAILED" not in said and not list(project.folder.glob("dist/evidence/*/*"))


def test_a_server_runs_for_the_length_of_a_test(tmp_path):
    client = ["{python}", "-c", "import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}').status)"]

    server = ["{python}", "-m", "http.server", "-b", "127.0.0.1", "{port}"]

    answers_once = "s.HTTPServer(('127.0.0.1', {port}), s.SimpleHTTPRequestHandler).handle_request()"
    dying = ["{python}", "-c", f"import http.server as s, os; {answers_once}; os.abort()"]
    slow_client = ["{python}", "-c", "import time; time.sleep(2); print(200)"]

    def served(name):
        return {
            "run": client,
            "expect": "200",
            "serve": {"run": [f"bin/{name}", "{port}"], "ready": "http://127.0.0.1:{port}/"},
        }

    tests = {
        "up": ("", served("up") | {"serve": {"run": server, "ready": "http://127.0.0.1:{port}/"}}),
        "dies": ("", served("up") | {"run": slow_client, "serve": {"run": dying, "ready": "http://127.0.0.1:{port}/"}}),
        "down": ("echo no model; exit 4", served("down")),
    }
    found = outcomes(scripted(tmp_path, HEAD + SH, tests).json("smoke", status=1))
    assert found.pop("dies").startswith("has a server that was killed by Abort")
    assert found == {"up": "native", "down": "has a server that exited with status 4 before it was ready\n  no model"}


def test_code_for_the_builders_cpu_is_caught(project):
    qemu("x86_64")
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


@pytest.mark.parametrize("bare", [True, False])
def test_a_control_run_shares_nothing_with_the_real_one(tmp_path, bare):
    places = {"tree": ".", "data": '"$1"', "home": '"$HOME"', "temporary": '"$TMPDIR"'}
    keys = {"gpu": True, "bare": bare, "cwd": "bin", "data": {"d": "input"}}
    tests = {
        name: (f"mkdir {place}/results", keys | {"run": [f"bin/{name}", "{data.d}"]}) for name, place in places.items()
    }
    project = scripted(tmp_path / "p", GPU, tests).write({"input/x": ""})
    found = outcomes(project.json("smoke", status=1, env=machine_with(tmp_path)))
    assert_outcomes(found, dict.fromkeys(places, "passes with the GPU hidden too"))


def test_what_the_real_run_leaves_on_the_host_is_no_proof(tmp_path):
    project = scripted(tmp_path / "p", GPU, {"t": (f"mkdir {tmp_path}/results", {"gpu": True, "bare": False})})
    assert outcomes(project.json("smoke", status=1, env=machine_with(tmp_path)))["t"].startswith("exited with status 1")


def test_a_control_that_could_not_start_proves_nothing(tmp_path):
    tests = {
        "program": (f"{ON_GPU} || exec ./absent", {"gpu": True}),
        "library": (f"{ON_GPU} || {{ echo 'a: error while loading shared libraries: b'; exit 1; }}", {"gpu": True}),
        "aborts": (f"{ON_GPU} || kill -ABRT $$", {"gpu": True}),
    }
    found = outcomes(scripted(tmp_path / "p", GPU, tests).json("smoke", env=machine_with(tmp_path)))
    no_proof = dict.fromkeys(["program", "library"], "with the GPU hidden it could not start, which proves nothing")
    assert_outcomes(found, no_proof | {"aborts": "gpu"})


def test_any_locale_gives_the_same_result(tmp_path):
    test = {"run": ["bin/t", "größe"], "match": "模型/bin/t größe$"}
    project = scripted(tmp_path, HEAD + SH, {"t": ('echo "$0 $1"', test)})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert outcomes(project.json("smoke", env=ascii_only)) == {"t": "native"}


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_tests_name_and_output_are_no_commands_to_a_workflow(tmp_path, flags):
    output = r"printf '::add-mask::a\n  ::error::b\nc\r::error::d ##[error]e\n'; exit 3"
    project = scripted(tmp_path, HEAD + SH, {"t": (output, {"name": "a\n::error::name"})})
    lines = project("smoke", *flags, status=1, env={"GITHUB_ACTIONS": "true"}).text.splitlines()
    (own,) = (line for line in lines if line.strip().startswith("::"))
    assert own.startswith("::error title=gpuship::")
    assert not [line for line in lines if "##[" in line and line != own]
