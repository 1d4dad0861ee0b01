"""The releases that the GPU tests run: python -m kit.gpu_cases FOLDER bundles them for a machine with no network."""

import json
import shutil
import sys
from pathlib import Path

from kit.project import Project, sample
from kit.scripted import GPU, scripted
from kit.tools import ROOT
from kit.windows_cuda import CONFIG, ordinary_project

LINUX = ("--target", "linux-x86_64-cuda-*", "--version", "1")


def _no_runtime(project):
    # A lenient test, as people write them: it reads the log and the exit status.
    project.edit("matrix.yaml", "[bin/nearest, bench, --require-gpu,", "[bin/nearest, bench,")
    project("bundle", *LINUX)
    for path in (project / "dist/parts").glob("cuda-*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"packs": [pack for pack in record["packs"] if pack["kind"] != "vendor"]}))


def _ptx_only(project):
    project.edit("matrix.yaml", "{NEAREST_CUDA: ON}", "{NEAREST_CUDA: ON, CMAKE_CUDA_ARCHITECTURES: 75-virtual}")
    project("bundle", *LINUX)


def _wrong_kernel(project):
    project.edit(
        "examples/nearest/backends/cuda.cu", "for (int k = 0; k < SIDE; k++)", "for (int k = 1; k < SIDE; k++)"
    )
    project("bundle", *LINUX)


def _sound(project):
    project("bundle", "--version", "1")


def _rust(project):
    shutil.copytree(ROOT / "examples/rust-gpu/app", project / "app")
    project.write({"matrix.yaml": (ROOT / "examples/rust-gpu/matrix.yaml").read_text().replace("../", "examples/")})
    project("bundle", "--version", "1", "--target", "linux-*")


def _unhides(project):
    asks = "import ctypes, os; del os.environ['CUDA_VISIBLE_DEVICES']; exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    test = ("", {"gpu": True, "run": ["{python}", "-c", asks]})
    scripted(project.folder, GPU.replace("gpus: [H100], ", ""), {"t": test})("bundle", "--version", "1")


def _separable(project):
    ordinary_project(project.folder, CONFIG.replace("[T4]", "[T4, A100, H100]"))("bundle", "--version", "1")


CASES = {
    "sound": _sound,
    "no-runtime": _no_runtime,
    "ptx-only": _ptx_only,
    "wrong-kernel": _wrong_kernel,
    "rust": _rust,
    "unhides": _unhides,
    "separable": _separable,
}


def bundled(folder, case):
    if not (folder / case).exists():
        CASES[case](sample(folder / case))
        shutil.rmtree(folder / case / "build")
    return Project.at(folder / case)


if __name__ == "__main__":
    for name in CASES:
        bundled(Path(sys.argv[1]).resolve(), name)
