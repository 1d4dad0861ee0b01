"""Sums up one file's GPU code."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from mmap import mmap

from gpuship.binaries import fatbin
from gpuship.binaries.facts import Binary
from gpuship.compat import libraries
from gpuship.compat.tables import table
from gpuship.records.audit import GpuCode, GpuImage

_STATIC_RUNTIME = "CUDA driver version is insufficient for CUDA runtime version"


@dataclass(frozen=True)
class GpuFacts:
    groups: Mapping[tuple[GpuImage, ...], int] = field(default_factory=dict)  # images: how many fatbins have them
    images: frozenset[GpuImage] = frozenset()  # also those of fatbins with no kernel
    runtime: str | None = None  # the major version of the CUDA that it uses
    compilers: frozenset[str] = frozenset()
    embeds_vendor: bool = False

    @property
    def code(self) -> GpuCode:
        return GpuCode(tuple(self.groups), self.runtime)


def read_gpu(data: mmap, binary: Binary, name: str) -> GpuFacts:
    def has(text: str) -> bool:
        return any(data.find(text.encode(), at, at + size) >= 0 for at, size in binary.constants)

    found = [entries for span in binary.fatbins for entries in fatbin.containers(data, span)]
    images = frozenset(entry.image for entries in found for entry in entries)
    majors = [libraries.cuda_major(library) for library in (name, *binary.needed)]
    is_vendor = libraries.is_vendor(name.replace("_static.a", ".so"))
    if not is_vendor and not any(majors) and has(_STATIC_RUNTIME) and has("cuInit"):
        majors += [major for major, mark in table("cuda")["static_runtime_marks"].items() if has(mark)]
    embeds_vendor = not is_vendor and len(found) > 50 and any(map(has, table("libraries")["embedded_vendor_marks"]))
    groups, compilers = Counter[tuple[GpuImage, ...]](), set[str]()
    if is_vendor or embeds_vendor:
        # NVIDIA's libraries choose among their fatbins at run time, so any one that fits will do.
        groups.update([_ordered(images)] if images else [])
    else:
        for entries in found:
            has_kernel, compiler = fatbin.inspect(data, entries)
            groups.update([_ordered(frozenset(entry.image for entry in entries))] if has_kernel else [])
            compilers.update([compiler] if compiler else [])
    majors += [compiler.partition(".")[0] for compiler in compilers]
    runtime = max(filter(None, majors), key=int, default=None)
    return GpuFacts(groups, images, runtime, frozenset(compilers), embeds_vendor)


def _ordered(images: frozenset[GpuImage]) -> tuple[GpuImage, ...]:
    return tuple(sorted(images, key=repr))
