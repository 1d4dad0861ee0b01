"""Runs the target's strip and objcopy."""

import os
from pathlib import Path

from gpuship.errors import BundleError
from gpuship.work import process


def objcopy_beside(strip: Path) -> Path:
    objcopy = strip.with_name(strip.name.replace("strip", "objcopy"))
    if not objcopy.exists():
        raise BundleError(f"`symbols: true` needs {objcopy}.", "Install all of binutils.")
    return objcopy


def complaint_of(program: Path, file: Path, *arguments: str | Path) -> str:
    """What it warned of, while it worked on `file`."""
    env = {**os.environ, "SOURCE_DATE_EPOCH": "0"}
    result = process.run([program, *arguments], env=env)
    complaint = result.output.strip()
    if result.status:
        raise BundleError(f"{program.name} failed on {file}: {complaint}", "Check the file and the free disk space.")
    return complaint
