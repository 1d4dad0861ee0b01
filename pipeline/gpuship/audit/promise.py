"""Holds a target's final packs against everything that it promises."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpuship.audit import cuda, glibc, linking
from gpuship.audit.engine import Examination, tidy
from gpuship.binaries.tree import Tree, folder_tree
from gpuship.compat import libraries
from gpuship.compat.machines import parse_machine
from gpuship.compat.vendors import native_vendor_of, vendor_of
from gpuship.host.files import remove_tree
from gpuship.records.audit import AuditReport, Finding, Waiver
from gpuship.records.machine import Machine, Vendor
from gpuship.records.plan import PlannedTarget
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack, Target, without_parts
from gpuship.work.packs import lay_out

# Every vendor that promises GPUs has a row.
GPU_PROOFS: dict[Vendor, Callable[[Tree, Target], Iterator[Finding]]] = {Vendor.NVIDIA: cuda.promise_findings}


def audit(
    planned: PlannedTarget,
    packs: Sequence[Pack],
    allow: Sequence[Waiver],
    workspace: Workspace,
    from_bundling: Sequence[Finding] = (),
) -> AuditReport:
    target = planned.target
    provides = target.supports.provides
    folder = workspace.build / "audit" / target.id
    whole = Examination(folder_tree(lay_out(packs, workspace, folder)), provides)
    findings = _against_promise(whole, target)
    findings += _on_named_machines(whole, target, findings)
    findings += _without_optional(planned, packs, workspace, folder, findings)
    findings += from_bundling
    remove_tree(folder)
    provided = [name for name in whole.outside_libraries() if libraries.is_provided(name, provides)]
    return AuditReport(
        findings=tidy(finding for finding in findings if not any(_waives(each, finding) for each in allow)),
        waived=tuple(waiver for waiver in allow if any(_waives(waiver, finding) for finding in findings)),
        gpu_code=cuda.combined_code([whole.tree]),
        glibc=glibc.least_glibc(whole.tree, whole.loads),
        machine_libraries=tuple(sorted(provided)),
    )


def _against_promise(whole: Examination, target: Target) -> list[Finding]:
    promise = target.supports
    machine = Machine(target.os, target.arch, glibc=promise.glibc, cpu=promise.cpu, label="the promised machine")
    if vendor_of(target.toolkit) is None:
        machine = replace(machine, gpus=())
    findings = whole.anywhere() + whole.on_system(machine, and_newer=True)
    if vendor := native_vendor_of(target.toolkit):
        prove = GPU_PROOFS[vendor.name]
        findings += prove(whole.tree, target)
    return findings


def _on_named_machines(whole: Examination, target: Target, known: Sequence[Finding]) -> list[Finding]:
    said = {(finding.code, finding.file) for finding in known}
    findings = []
    for spec in target.supports.machines:
        findings += [each for each in whole.on(parse_machine(spec)) if (each.code, each.file) not in said]
    return findings


def _without_optional(
    planned: PlannedTarget, packs: Sequence[Pack], workspace: Workspace, folder: Path, known: Sequence[Finding]
) -> list[Finding]:
    optional = [part.name for part in planned.parts if part.shipping.optional]
    if not optional:
        return []
    tree = folder_tree(lay_out(without_parts(packs, optional), workspace, folder))
    rest = Examination(tree, planned.target.supports.provides)
    findings = []
    for finding in rest.linking():
        if finding.is_error and finding not in known:
            message = f"Without the optional {', '.join(optional)}: {finding.message}"
            remedy = "Load that part at run time, or remove its `optional: true`."
            findings.append(replace(finding, code="optional-required", message=message, remedy=remedy))
    gpu_parts = [part for part in planned.parts if vendor_of(part.platform.toolkit)]
    if all(part.shipping.optional for part in gpu_parts):
        findings += linking.driver_findings(tree, rest.loads, "a machine with no GPU")
    return findings


def _waives(waiver: Waiver, finding: Finding) -> bool:
    return waiver.code == finding.code and waiver.names(finding.file)
