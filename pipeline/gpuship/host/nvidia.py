"""Finds NVIDIA's GPUs, by asking nvidia-smi."""

import csv
import re
import shutil
from collections.abc import Iterator

from gpuship.compat.names import find_capability
from gpuship.host.native import native
from gpuship.host.programs import output_of
from gpuship.records.machine import Gpu, Vendor

# Drivers before 510 do not know compute_cap.
_QUERIES = (("name", "driver_version", "compute_cap"), ("name", "driver_version"))
_DRIVER_VERSION = re.compile(r"\d+(\.\d+)+")


def nvidia_gpus() -> tuple[Gpu, ...]:
    """In bus order."""
    program = _nvidia_smi()
    if program is None:
        return ()
    for fields in _QUERIES:
        if gpus := tuple(_query(program, fields)):
            return gpus
    return ()


def _nvidia_smi() -> str | None:
    for candidate in native.NVIDIA_SMI_PATHS:
        if program := shutil.which(candidate):
            return program
    return None


def _query(program: str, fields: tuple[str, ...]) -> Iterator[Gpu]:
    output = output_of([program, f"--query-gpu={','.join(fields)}", "--format=csv,noheader"], timeout=60)
    if output is None:
        return
    for row in csv.DictReader(output.splitlines(), fields, restval="", skipinitialspace=True):
        if _DRIVER_VERSION.fullmatch(row["driver_version"]):  # other lines are warnings
            capability = _capability(row["name"], row.get("compute_cap", ""))
            yield Gpu(Vendor.NVIDIA, row["name"], capability, row["driver_version"])


def _capability(name: str, reported: str) -> str | None:
    """Where the driver gives no number, the GPU's name may tell."""
    if reported[:1].isdigit():
        return find_capability(reported)
    return find_capability(name)
