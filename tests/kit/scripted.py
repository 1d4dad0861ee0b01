"""Releases of shell scripts and small C programs, and a script that stands in for a GPU."""

import json

from kit.project import HEAD, Project, evidence_of
from kit.tools import cc, path_with, script

NO_ROOM = "echo 0 > /proc/sys/user/max_user_namespaces"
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


def machine_with(folder, *gpus):
    lines = "\n".join(gpus or ["NVIDIA H100 80GB HBM3, 580.65.06, 9.0"])
    return {"PATH": path_with(script(folder / "nvidia-smi", f"cat <<E\n{lines}\nE").parent)}


ON_GPU = '[ -n "${CUDA_VISIBLE_DEVICES-all}" ]'


def prebuilt(folder, files, smoke=(), head=HEAD, **target):
    """Each file is C and its flags. They are linked in order, so one may name an earlier one as `{name}`."""
    project = Project(folder)
    for name, (code, *flags) in files.items():
        linked = [project / "tree" / flag.strip("{}") if flag.startswith("{") else flag for flag in flags]
        cc(project / "tree" / name, code, *linked, **target)
    toolkit = "toolkit: cuda, " if "cuda" in head else ""
    parts = f"parts: {{app: {{{toolkit}run: [cp, -r, tree/., '{{out}}']}}}}\n"
    return project.write({"matrix.yaml": f"{head}{parts}smoke: {json.dumps(list(smoke))}\n"})
