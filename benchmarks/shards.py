"""llama.cpp's CUDA part in four shards and a last job, against the unsharded build.

Each job has its own folder, an empty compile cache and a quarter of the cores. With fewer than four, they take turns.
"""

import argparse
import json
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import yaml
from measure import GPUSHIP, report, timed
from release import make_project

from gpuship.build.builder import Builder
from gpuship.build.shards.dealing import Times, deal
from gpuship.build.shards.history import of_last_build
from gpuship.matrix.planner import make_plan
from gpuship.toolchains.lock import Lock
from gpuship.toolchains.toolbox import Toolbox
from gpuship.work.budget import Budget

SHARDS = 4
GPUS, RUNNERS, RUNNER_CORES = 6, 20, 4  # of the estimate


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float


class Jobs:
    def __init__(self, given: argparse.Namespace, work: Path) -> None:
        self._given = given
        self._work = work
        self._free_cores: queue.Queue[list[int]] = queue.Queue()
        cores = sorted(os.sched_getaffinity(0))
        self.cores_each = max(1, len(cores) // SHARDS)
        self.at_once = min(SHARDS, len(cores))
        for index in range(self.at_once):
            self._free_cores.put(cores[index * self.cores_each :][: self.cores_each])
        self.part = self._fetch_toolchain()

    def run(self, name: str, *arguments: str | Path) -> Cost:
        folder = self._checkout(name)
        env = os.environ | {"CCACHE_DIR": str(self._work / f"{name}.ccache")}
        cores = self._free_cores.get()
        command = [*GPUSHIP, *arguments, "--part", self.part, "--version", "1", "--explain"]
        started = time.perf_counter()
        with (self._work / f"{name}.log").open("w") as log:
            pinned = ["taskset", "-c", ",".join(map(str, cores)), *command]
            process = subprocess.Popen(pinned, cwd=folder, env=env, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        self._free_cores.put(cores)
        if status:
            sys.exit(f"{name} failed:\n{Path(log.name).read_text()}")
        return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime)

    def unsharded(self) -> float:
        command = [*GPUSHIP, "bundle", "--part", self.part, "--version", "1"]
        return timed(command, self._checkout("unsharded"), {"CCACHE_DIR": str(self._work / "unsharded.ccache")})

    def compile_times(self, name: str) -> Times:
        return of_last_build(self._work / name / "build/parts" / self.part).seconds

    def digests(self, checkout: Path) -> set[str]:
        record = json.loads((checkout / f"dist/parts/{self.part}.json").read_text())
        return {pack["sha256"] for pack in record["packs"]}

    def _checkout(self, name: str) -> Path:
        folder = self._work / name
        make_project(self._given, folder)
        config = yaml.safe_load((folder / "matrix.yaml").read_text())
        config["parts"]["cuda"]["shards"] = 1 if name == "unsharded" else SHARDS
        (folder / "matrix.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        return folder

    def _fetch_toolchain(self) -> str:
        """Gives the id of the part that it is for."""
        plan = make_plan(self._checkout("fetching") / "matrix.yaml", version="1")
        _, cuda = plan.parts
        Builder(plan, Toolbox(Lock(plan.lock_file), system=plan.system), Budget(1), ExitStack()).toolchain(cuda)
        return cuda.id


def measure(given: argparse.Namespace, work: Path) -> None:
    jobs = Jobs(given, work)
    saved = work / "saved"

    def shard(number: int) -> Cost:
        return jobs.run(f"shard-{number}", "build", "--shard", str(number), "--save", saved / f"{number}.tar")

    with ThreadPoolExecutor(jobs.at_once) as pool:
        shards = list(pool.map(shard, range(1, SHARDS + 1)))
    last = jobs.run("last", "bundle", "--compiled", saved)
    report("cores for each job", str(jobs.cores_each))
    for clock in ("wall", "cpu"):
        report_times(clock, shards, last)
    report("files compiled in the last job", str(len(jobs.compile_times("last"))))
    report("the shards' files", f"{sum(file.stat().st_size for file in saved.iterdir()) / 1e6:.0f} MB")
    times: dict[str, float] = {}
    for number in range(1, SHARDS + 1):
        times |= jobs.compile_times(f"shard-{number}")
    report("files", f"{len(times)}, the slowest {max(times.values()):.0f} s")
    overhead = (sum(each.cpu for each in shards) - sum(times.values())) / SHARDS
    report_estimate(times, overhead, last.cpu)
    if given.unsharded is None:
        report("unsharded, on all cores", f"{jobs.unsharded():.0f} s")
    packs = jobs.digests(work / "last")
    if packs != jobs.digests(given.unsharded or work / "unsharded"):
        sys.exit("The packs differ from the unsharded build's.")
    report("packs", f"{len(packs)}, with the digests of the unsharded build's")


def report_times(clock: str, shards: list[Cost], last: Cost) -> None:
    each = [getattr(cost, clock) for cost in shards]
    linking = getattr(last, clock)
    report(f"{clock}: shards", ", ".join(f"{seconds:.0f} s" for seconds in each))
    report(f"{clock}: the slowest", f"{max(each) / statistics.fmean(each):.2f}× their mean")
    report(f"{clock}: the last job", f"{linking:.0f} s, {linking / sum(each):.1%} of their sum")


def report_estimate(times: Times, overhead: float, last: float) -> None:
    """It takes each GPU to cost one more compile of every CUDA file, and one more last job."""
    scaled = {name: seconds * GPUS if ".cu." in name else seconds for name, seconds in times.items()}

    def on_one_runner(names: list[str]) -> float:
        cores = [0.0] * RUNNER_CORES
        for name in sorted(names):
            cores[cores.index(min(cores))] += scaled[name]
        return overhead + max(cores)

    linking = last * GPUS
    report(f"estimate for {GPUS} GPUs: one runner", f"{(on_one_runner(list(scaled)) + linking) / 60:.0f} min")
    for label, known in (("by name", {}), ("by earlier times", scaled)):
        slowest = max(map(on_one_runner, deal(scaled, RUNNERS, known)))
        report(f"estimate for {GPUS} GPUs: {RUNNERS} runners, {label}", f"{slowest / 60:.0f} + {linking / 60:.0f} min")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", nargs="?", choices=["llama-cpp", "sample"], default="llama-cpp")
    parser.add_argument("--toolkit", default="cuda-12.8")
    parser.add_argument("--gpu", default="T4")
    parser.add_argument("--toolchains", default="fetch")
    parser.add_argument("--source", type=Path, help="an unpacked source, for a machine with no network")
    parser.add_argument("--unsharded", type=Path, help="a checkout where the part is bundled, to spare that build")
    parser.add_argument("--work", type=Path, help="a new folder to keep the builds in")
    with tempfile.TemporaryDirectory() as scratch:
        arguments = parser.parse_args()
        measure(arguments, (arguments.work or Path(scratch)).resolve())
