"""`check` against cuobjdump, and packing against tar, on CUDA 12.8's cuBLAS."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from measure import GPUSHIP, ROOT, best, peak_megabytes, report, timed

from gpuship.toolchains.lock import Lock
from gpuship.toolchains.toolbox import Toolbox

PAIRS = 21
PACK = (
    "import sys, pathlib as p, gpuship.archives.pack as a; "
    "a.pack(a.listing(p.Path('files')), p.Path('ours'), '.tar.gz')"
)


def measure_check(prefix: Path, work: Path) -> None:
    library = (prefix / "lib/libcublasLt.so.12").resolve()
    check = [*GPUSHIP, "check", library]
    cuobjdump = [prefix / "bin/cuobjdump", "--list-elf", "--list-ptx", library]
    # In turns, since a busy second of the machine would cover all the short runs of a row.
    pairs = [(timed(check), timed(cuobjdump)) for _ in range(PAIRS)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    report("check libcublasLt.so.12", f"{ours:.2f} s, {theirs / ours:.1f}× faster than cuobjdump's {theirs:.2f} s")
    report("  memory allocated", f"{peak_megabytes(check, field='RssAnon'):.0f} MB")
    seconds = []
    for count in (10, 100):
        (work / str(count)).mkdir()
        for index in range(count):
            os.link(library, work / str(count) / f"libcublasLt.so.{index}")
        seconds.append(best([*GPUSHIP, "check", work / str(count)], runs=2))
    report("  100 copies against 10", f"{seconds[1] / seconds[0]:.1f}× as long")


def measure_packing(prefix: Path, work: Path) -> None:
    (work / "files").mkdir()
    for name in ("libcublas.so.12", "libcublasLt.so.12"):
        os.link((prefix / "lib" / name).resolve(), work / "files" / name)
    ours, theirs = best([sys.executable, "-c", PACK], work, runs=2), timed(["tar", "czf", "theirs", "files"], work)
    larger = (work / "ours").stat().st_size / (work / "theirs").stat().st_size - 1
    report(
        f"pack cuBLAS, {os.cpu_count()} cores",
        f"{ours:.1f} s, {theirs / ours:.1f}× faster than tar czf, {larger:.2%} larger",
    )


if __name__ == "__main__":
    cublas = Toolbox(Lock(ROOT / "tests/gpuship.lock")).conda(["cuda-version=12.8", "libcublas", "cuda-cuobjdump"]).path
    with tempfile.TemporaryDirectory(dir=cublas.parent) as scratch:
        measure_check(cublas, Path(scratch))
        measure_packing(cublas, Path(scratch))
