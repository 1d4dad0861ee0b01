"""The CPU time of CMake's configure step for llama.cpp's CUDA part, with the tracer and without it."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measure import report
from release import make_project

from gpuship.build import cmake
from gpuship.build.builder import Builder
from gpuship.matrix.planner import make_plan
from gpuship.toolchains.lock import Lock
from gpuship.toolchains.toolbox import Toolbox
from gpuship.work.budget import Budget


def cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def configure(folder: Path, *, traced: bool) -> float:
    plan = make_plan(folder / "matrix.yaml", version="1")
    _, cuda = plan.parts
    builder = Builder(plan, Toolbox(Lock(plan.lock_file), system=plan.system), Budget(1), ExitStack())
    with builder.attempt(cuda).job(in_a_copy=False) as job:
        job.observer.traces = traced
        started = cpu_seconds()
        cmake.configure(job, None, job.with_part_env(job.toolchain.flag_variables))
        return cpu_seconds() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toolkit", default="cuda-12.8")
    parser.add_argument("--toolchains", default="fetch")
    parser.set_defaults(project="llama-cpp", gpu="T4", source=None)
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch).resolve()
        make_project(parser.parse_args(), project)
        report("configure, traced", f"{configure(project, traced=True):.1f} s of CPU")
        report("configure, untraced", f"{configure(project, traced=False):.1f} s of CPU")
