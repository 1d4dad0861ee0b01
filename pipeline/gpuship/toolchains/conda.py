"""Solves and installs conda-forge packages.

rattler works in a process of its own: its threads cannot be interrupted, and can crash Python as it exits.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpuship import events
from gpuship.errors import DownloadError, ToolchainError
from gpuship.host.files import cache_home
from gpuship.records import codec
from gpuship.toolchains.lock import Pin
from gpuship.work import process


def solve(specs: Sequence[str], platform: str) -> tuple[Pin, ...]:
    reply = _ask({"specs": specs, "platform": platform}, lambda count: None)
    if "error" in reply:
        raise ToolchainError(
            f"conda-forge cannot supply {', '.join(specs)} for {platform}:\n{reply['error']}",
            "Check the names and versions, and the network. `toolchains: system` uses PATH instead.",
        )
    return tuple(Pin(**pin) for pin in reply["pins"])


def install(pins: Sequence[Pin], platform: str, prefix: Path, label: str) -> None:
    with events.progress(f"Fetching {label}", len(pins), "packages") as advance:
        reply = _ask({"pins": pins, "platform": platform, "prefix": str(prefix)}, advance)
    if "error" in reply:
        raise DownloadError(
            f"Could not install {label} from conda-forge: {reply['error']}",
            "Check the network and the free disk space. If a pinned package is gone, delete gpuship.lock.",
        )


def _ask(request: dict[str, Any], advance: Callable[[int], None]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder, seen = Path(name), 0
        (folder / "request").write_bytes(codec.dumps(request | {"cache": str(cache_home())}))
        (folder / "progress").touch()
        command = [sys.executable, "-P", str(Path(__file__).with_name("conda_worker.py")), name]
        with (folder / "log").open("wb") as log, process.started(command, log) as worker:
            while worker.poll() is None:
                time.sleep(0.05)
                done = (folder / "progress").stat().st_size
                advance(done - seen)
                seen = done
        if not (folder / "reply").exists():
            return {"error": (folder / "log").read_text(errors="replace").strip()[-500:] or "rattler was killed"}
        return dict(json.loads((folder / "reply").read_bytes()))
