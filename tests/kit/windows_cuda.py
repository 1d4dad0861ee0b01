"""A project of ordinary nvcc code for Windows, and a runtime that records what its program registers."""

import shutil

from gpuship.binaries.read import read_binary
from kit.project import Project
from kit.tools import ROOT, cc

SOURCES = ROOT / "tests/data/windows-cuda"
CONFIG = """
name: app
matrix: {os: [windows], toolkit: [cuda-12.8]}
supports: {cuda-12.8: {gpus: [T4]}}
parts: {app: {toolkit: cuda}}
smoke: [{run: [bin/app], expect: done}]
"""


def ordinary_project(folder, config=CONFIG):
    project = Project(folder, {"matrix.yaml": config})
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    return project


def recording_runtime(folder, name="cudart64_12.dll"):
    cc(folder / name, (SOURCES / "recording_runtime.c").read_text())


def linked_code(program):
    """The fatbin of its device link."""
    ((start, size),) = read_binary(program).fatbins
    return program.read_bytes()[start : start + size]


def transformed(number):
    """What the kernel `transform` makes of it."""
    return 3 * number + 7
