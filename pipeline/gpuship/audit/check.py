"""Examines files that anyone built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpuship.audit import gpu, system
from gpuship.audit.engine import Examination, tidy
from gpuship.audit.opening import open_trees
from gpuship.compat import cuda, libraries
from gpuship.compat.grid import Grid, gpu_driver_grid, least_driver
from gpuship.compat.tables import numbers
from gpuship.compat.verdict import CodeVerdict, worst
from gpuship.errors import InputError, from_os_error
from gpuship.records.audit import Finding, warning
from gpuship.records.machine import Machine


@dataclass(frozen=True)
class Needs:
    platforms: tuple[str, ...]  # "linux-x86_64"
    driver: str | None
    glibc: str | None
    libraries: tuple[str, ...]  # that are not in the files, less the OS's own
    gpu_code: tuple[str, ...]  # "sm_75", "compute_90"


@dataclass(frozen=True)
class Judged:
    machine: str
    gpu_code: CodeVerdict
    cuda_error: int


@dataclass(frozen=True)
class CheckReport:
    findings: tuple[Finding, ...]
    machines: tuple[Judged, ...]
    needs: Needs
    grid: Grid | None


def check(path: Path, machines: Sequence[Machine]) -> CheckReport:
    try:
        examined = [(prefix, Examination(tree, tree.provides)) for prefix, tree in open_trees(path)]
    except OSError as error:
        failure = from_os_error(error)
        raise InputError(f"Cannot read {path}: {failure.message}", failure.remedy) from error
    trees = [examination.tree for _, examination in examined]
    if not any(tree.binaries or tree.corrupt or tree.links or tree.form == "wheel" for tree in trees):
        raise InputError(f"{path} holds no ELF or PE file.", "Check the path. Other formats are not read.")
    findings = [
        replace(finding, file=prefix + finding.file)
        for prefix, examination in examined
        for group in (
            examination.anywhere(),
            _left_to_machine(examination),
            *map(examination.on, machines or [Machine()]),
        )
        for finding in group
    ]
    verdicts = [(machine, worst(gpu.verdict_on(tree, machine) for tree in trees)) for machine in machines]
    systems = {binary.os for tree in trees for binary in tree.binaries.values()}
    code, os = gpu.combined_code(trees), "windows" if "windows" in systems and "linux" not in systems else "linux"
    return CheckReport(
        findings=tidy(findings),
        machines=tuple(Judged(machine.label, each.gpu_code, each.cuda_error) for machine, each in verdicts),
        needs=_needs([examination for _, examination in examined], least_driver(code, os)),
        grid=gpu_driver_grid(code, os) if code.groups else None,
    )


def _left_to_machine(examination: Examination) -> list[Finding]:
    edges = (edge for load in examination.loads for edge in load.edges if not edge.found)
    return [
        warning(
            "library-from-dependency",
            edge.importer,
            f"{edge.importer} needs {edge.name}, which this release declares that the machine provides.",
            "`gpuship install` checks that it is there.",
        )
        for edge in edges
        if libraries.is_provided(edge.name, examination.tree.provides)
    ]


def _needs(examined: list[Examination], driver: str | None) -> Needs:
    binaries = [binary for each in examined for binary in each.tree.binaries.values() if binary.os]
    glibcs = list(filter(None, (system.least_glibc(each.tree, each.loads) for each in examined)))
    outside = {name for each in examined for name in each.outside_libraries()}
    images = {image for each in examined for facts in each.tree.gpu.values() for image in facts.images}
    return Needs(
        platforms=tuple(sorted({f"{binary.os}-{binary.arch}" for binary in binaries})),
        driver=driver,
        glibc="unknown" if "unknown" in glibcs else max(glibcs, key=numbers, default=None),
        libraries=tuple(
            sorted(n for n in outside if not libraries.is_glibc(n) and not libraries.is_system(n, "windows"))
        ),
        gpu_code=tuple(cuda.image_names(images)),
    )
