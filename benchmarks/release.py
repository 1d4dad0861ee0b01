"""A release against a plain script of cmake, ninja and tar, with the same compilers and flags.

The two cold builds run at the same time, each on half of the cores. The GPU is hidden, as on a builder.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import yaml
from measure import GPUSHIP, ROOT, best, minio_on_loopback, report, timed

from gpuship.build import cmake
from gpuship.build.builder import Builder
from gpuship.build.sources import Sources
from gpuship.matrix.planner import make_plan
from gpuship.toolchains.lock import Lock
from gpuship.toolchains.toolbox import Toolbox
from gpuship.work.budget import Budget

PROJECTS = {"sample": ROOT / "matrix.yaml", "llama-cpp": ROOT / "examples/llama-cpp/matrix.yaml"}
RUNTIMES = {"sample": ["cudart"], "llama-cpp": ["cudart", "cublas", "cublasLt"]}
NOT_SOURCE = shutil.ignore_patterns(".git", "*.gguf")


def make_project(given: argparse.Namespace, folder: Path) -> None:
    """The example for Linux and one GPU, with its source as a folder that can be edited."""
    original = PROJECTS[given.project]
    plan = make_plan(original)
    source = given.source or Sources(plan, Lock(plan.lock_file)).tree(plan.parts[0].recipe.source).folder
    shutil.copytree(source, folder / "src", symlinks=True, ignore=NOT_SOURCE)
    shutil.copytree(ROOT / "examples/llama-cpp/checks", folder / "checks")
    shutil.copy(plan.lock_file, folder)
    config = yaml.safe_load(original.read_text())
    config["parts"].pop("search", None)
    config["smoke"] = [test for test in config["smoke"] if test["run"][0] != "bin/search"]
    config |= {"source": "src", "matrix": {"toolkit": given.toolkit}, "toolchains": given.toolchains}
    config["supports"] = {"cpu": config["supports"]["cpu"], given.toolkit: {"gpus": given.gpu}}
    (folder / "matrix.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def plain_script(given: argparse.Namespace, folder: Path, pin: list[str]) -> float:
    plan = make_plan(folder / "matrix.yaml", version="1")
    base, cuda = plan.parts
    builder = Builder(plan, Toolbox(Lock(plan.lock_file), system=plan.system), Budget(1), ExitStack())
    with builder.attempt(cuda).job(in_a_copy=False) as job:
        variables = cmake.settings(job, None)
    env = job.toolchain.env | job.toolchain.flag_variables | {"PATH": job.toolchain.search_path}
    settings = [f"-D{name}={value}" for name, value in variables.items() if "LAUNCHER" not in name]
    targets = [*base.recipe.cmake_targets, *cuda.recipe.cmake_targets] if base.recipe.cmake_targets else []
    found = (
        sorted(each.glob(f"lib{name}.so.??"))
        for name in RUNTIMES[given.project]
        for each in job.toolchain.library_folders
    )
    runtimes, tree = {files[0].name: files[0] for files in found if files}, folder / "plain"
    seconds = timed([*pin, "cmake", "-S", job.source / cuda.recipe.dir, "-B", tree, "-G", "Ninja", *settings], env=env)
    seconds += timed([*pin, "ninja", "-C", tree, f"-j{pin[-1].count(',') + 1}", *targets], env=env)
    built = [path for path in tree.rglob("lib*.so") if "CMakeFiles" not in path.parts]
    return seconds + timed([*pin, "tar", "czhf", folder / "plain.tar.gz", *built, *runtimes.values()])


def edit_median_file(folder: Path) -> str:
    (log,) = folder.glob("build/parts/cuda-*/build/.ninja_log")
    rows = [line.split("\t") for line in log.read_text().splitlines()[1:]]
    seconds, output = statistics.median_low((int(r[1]) - int(r[0]), r[3]) for r in rows if r[3].endswith(".cu.o"))
    (file,) = (folder / "src").rglob(Path(output).name.removesuffix(".o"))
    with file.open("a") as source:
        source.write(
            '\nextern "C" __attribute__((visibility("default"))) int edited_for_the_benchmark() { return 1; }\n'
        )
    return f"{file.name}, {seconds / 1000:.1f} s to compile"


def halves() -> list[list[str]]:
    def core(cpu: int) -> str:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()

    cpus = sorted(os.sched_getaffinity(0), key=core)
    return [["taskset", "-c", ",".join(map(str, half))] for half in (cpus[: len(cpus) // 2], cpus[len(cpus) // 2 :])]


def measure(given: argparse.Namespace, work: Path) -> None:
    ours, theirs = halves()
    for name in ("cold", "plain", "warm", "remote"):
        make_project(given, work / name)

    def release(name: str, version: str = "1", cache: str = "cache") -> float:
        env = {"CCACHE_DIR": str(work / cache), "CUDA_VISIBLE_DEVICES": ""}
        return timed([*ours, *GPUSHIP, "release", "--version", version], work / name, env)

    with minio_on_loopback(work) as minio:
        minio.create_bucket(Bucket="cache")
        for name in ("cold", "remote"):
            with (work / name / "matrix.yaml").open("a") as config:
                config.write("cache: s3://cache\n")
        with ThreadPoolExecutor() as pool:
            script = pool.submit(plain_script, given, work / "plain", theirs)
            cold, plain = release("cold"), script.result()
        report(
            f"cold release, {ours[-1].count(',') + 1} cores",
            f"{cold:.1f} s, {cold / plain:.2f}× the script's {plain:.1f} s",
        )
        time.sleep(2)  # until file times can be trusted
        same = min(release("cold") for _ in range(3))
        report("no change", f"{same:.2f} s, {same / cold:.2%} of cold")
        edited = edit_median_file(work / "cold")
        runs = {f"one edit ({edited})": ("cold", "2"), "fresh checkout, local cache": ("warm",)}
        for label, arguments in (runs | {"fresh checkout, cache in MinIO": ("remote", "1", "empty")}).items():
            seconds = release(*arguments)
            report(label, f"{seconds:.1f} s, {cold / seconds:.1f}× faster than cold")
    report_update(work / "cold")
    report("plan, on the sample", f"{best([*GPUSHIP, 'plan'], ROOT):.2f} s")


def report_update(folder: Path) -> None:
    from gpuship.store import open_store
    from gpuship.store.product import Product

    product = Product(open_store(str(folder / "dist/store")), make_plan(folder / "matrix.yaml").name)
    first, second = ({pack.path: pack.size for pack in product.existing(version).files} for version in "12")
    new = sum(size for path, size in second.items() if path not in first)
    report(
        "bytes that the edit uploads and downloads", f"{new / 1e6:.1f} MB, {new / sum(first.values()):.1%} of the first"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", choices=PROJECTS)
    parser.add_argument("--toolkit", default="cuda-12.8")
    parser.add_argument("--gpu", default="T4")
    parser.add_argument("--toolchains", default="fetch")
    parser.add_argument("--source", type=Path, help="an unpacked source, for a machine with no network")
    parser.add_argument("--work", type=Path, help="a new folder to keep the builds in")
    with tempfile.TemporaryDirectory() as scratch:
        arguments = parser.parse_args()
        measure(arguments, (arguments.work or Path(scratch)).resolve())
