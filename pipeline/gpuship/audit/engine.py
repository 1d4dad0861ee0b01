"""The one examination that `check` and `audit` share."""

from collections.abc import Iterable

from gpuship.audit import gpu, linking, symbols, system
from gpuship.binaries.tree import Tree
from gpuship.compat.machines import describe
from gpuship.records.audit import Finding
from gpuship.records.machine import Machine


class Examination:
    def __init__(self, tree: Tree, provides: tuple[str, ...] = ()) -> None:
        self.tree = tree
        self.loader = linking.loader_for(tree, provides)
        self.loads = self.loader.load_all()

    def anywhere(self) -> list[Finding]:
        return [*system.file_findings(self.tree), *self.linking(), *gpu.file_findings(self.tree)]

    def linking(self) -> list[Finding]:
        found = (self.tree, self.loader, self.loads)
        return [*linking.library_findings(*found), *symbols.symbol_findings(*found)]

    def on_system(self, machine: Machine, *, and_newer: bool = False) -> list[Finding]:
        findings = list(system.machine_findings(self.tree, self.loads, machine, and_newer=and_newer))
        if machine.gpus == ():
            findings += linking.driver_findings(self.tree, self.loads, describe(machine))
        return findings

    def on(self, machine: Machine) -> list[Finding]:
        return [*self.on_system(machine), *gpu.machine_findings(self.tree, machine)]

    def outside_libraries(self) -> set[str]:
        return {edge.name for load in self.loads for edge in load.edges if not edge.found}


def tidy(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each once, errors first. A warning goes where the same thing is an error elsewhere."""
    ordered = sorted(findings, key=lambda finding: finding.severity != "error")
    unique: dict[tuple[str, str], Finding] = {}
    for finding in ordered:
        unique.setdefault((finding.code, finding.message), finding)
    return tuple(unique.values())
