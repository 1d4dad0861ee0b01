"""The manifest of a published version. Stores keep these for ever: add keys, never change them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuship.records.audit import GpuCode, Waiver
from gpuship.records.smoke import Evidence
from gpuship.records.target import Pack, Target

FORMAT = 1


@dataclass(frozen=True)
class ReleasedTarget(Target):
    packs: tuple[Pack, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    gpu_code: GpuCode = field(default_factory=GpuCode)
    waived: tuple[Waiver, ...] = ()
    compilers: Mapping[str, str] = field(default_factory=dict)  # part name: "gcc", "mingw", "nvcc", "msvc", "clang"
    toolchains: Mapping[str, str] = field(default_factory=dict)  # tool: version
    archive: Pack | None = None  # the whole target as one file, where the config asks for it


@dataclass(frozen=True)
class Manifest:
    format: int
    name: str
    version: str
    targets: tuple[ReleasedTarget, ...]
    commit: str | None = None
