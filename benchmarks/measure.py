"""What the benchmarks share."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
GPUSHIP = (sys.executable, "-m", "gpuship")
Command = Sequence[str | Path]

# An installed gpuship has bytecode, and so do its dependencies. Without it every start compiles them again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
compileall.compile_dir(ROOT / "pipeline", quiet=1)


def timed(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> float:
    started = time.perf_counter()
    result = subprocess.run(command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return time.perf_counter() - started


def best(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None, runs: int = 5) -> float:
    return min(timed(command, cwd, env) for _ in range(runs))


def peak_megabytes(command: Command, cwd: Path | None = None, field: str = "VmHWM") -> float:
    """The most that a field of /proc/PID/status reached. RssAnon leaves out files that are only mapped."""
    process, peak = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))])
        time.sleep(0.002)
    if process.returncode:
        sys.exit(f"{command} failed.")
    return peak * 1024 / 1e6


def report(what: str, figure: str) -> None:
    print(f"{what:<51} {figure}", flush=True)


@contextmanager
def minio_on_loopback(work: Path) -> Iterator[Any]:
    """Points this process and its children at a MinIO of their own."""
    sys.path.append(str(ROOT / "tests"))
    from kit.servers import minio_server

    os.environ |= {"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    with minio_server(work / "minio") as client:
        os.environ["AWS_ENDPOINT_URL"] = client.meta.endpoint_url
        yield client
