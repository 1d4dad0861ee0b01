"""Holds a target's final packs against everything that it promises."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpuship.audit import gpu, linking, system
from gpuship.audit.engine import Examination, tidy
from gpuship.binaries.tree import folder_tree
from gpuship.compat import libraries
from gpuship.compat.machines import parse_machine
from gpuship.compat.toolkits import family
from gpuship.host.files import remove_tree
from gpuship.records.audit import AuditReport, Finding, Waiver
from gpuship.records.machine import Machine
from gpuship.records.plan import PlannedTarget
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack, without_parts
from gpuship.work.packs import lay_out


def audit(planned: PlannedTarget, packs: Sequence[Pack], allow: Sequence[Waiver], workspace: Workspace) -> AuditReport:
    target, promise = planned.target, planned.target.supports
    folder = workspace.build / "audit" / target.id
    whole = Examination(folder_tree(lay_out(packs, workspace, folder)), promise.provides)
    gpus = None if family(target.toolkit).gpu else ()
    machine = Machine(target.os, target.arch, gpus, None, promise.glibc, promise.cpu, "the promised machine")
    findings = whole.anywhere() + whole.on_system(machine, and_newer=True)
    if promise.gpus:
        findings += gpu.promise_findings(whole.tree, target)
    said = {(finding.code, finding.file) for finding in findings}
    for spec in promise.machines:
        findings += [each for each in whole.on(parse_machine(spec)) if (each.code, each.file) not in said]
    findings += _without_optional(planned, packs, workspace, folder, findings)
    remove_tree(folder)
    return AuditReport(
        findings=tidy(finding for finding in findings if not any(_waives(each, finding) for each in allow)),
        waived=tuple(waiver for waiver in allow if any(_waives(waiver, finding) for finding in findings)),
        gpu_code=gpu.combined_code([whole.tree]),
        glibc=system.least_glibc(whole.tree, whole.loads),
        machine_libraries=tuple(
            sorted(n for n in whole.outside_libraries() if libraries.is_provided(n, promise.provides))
        ),
    )


def _without_optional(
    planned: PlannedTarget, packs: Sequence[Pack], workspace: Workspace, folder: Path, known: Sequence[Finding]
) -> Iterator[Finding]:
    optional = [part.name for part in planned.parts if part.shipping.optional]
    if not optional:
        return
    tree = folder_tree(lay_out(without_parts(packs, optional), workspace, folder))
    rest = Examination(tree, planned.target.supports.provides)
    for finding in rest.linking():
        if finding.severity == "error" and finding not in known:
            message = f"Without the optional {', '.join(optional)}: {finding.message}"
            remedy = "Load that part at run time, or remove its `optional: true`."
            yield replace(finding, code="optional-required", message=message, remedy=remedy)
    if all(part.shipping.optional for part in planned.parts if part.platform.toolkit != "cpu"):
        yield from linking.driver_findings(tree, rest.loads, "a machine with no GPU")


def _waives(waiver: Waiver, finding: Finding) -> bool:
    names = (finding.file, finding.file.rpartition("/")[2])
    return waiver.code == finding.code and any(fnmatch.fnmatchcase(name, waiver.file) for name in names)
