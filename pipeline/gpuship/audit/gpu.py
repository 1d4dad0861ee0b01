"""Findings about GPU code."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuship.binaries.gpu import GpuFacts
from gpuship.binaries.tree import Tree
from gpuship.compat import cuda, libraries
from gpuship.compat.machines import describe
from gpuship.compat.names import gpu_label, sm
from gpuship.compat.tables import numbers, table
from gpuship.compat.toolkits import toolkit_version
from gpuship.compat.verdict import Verdict, worst
from gpuship.records.audit import Finding, GpuCode, error, warning
from gpuship.records.machine import Machine
from gpuship.records.target import Target


def combined_code(trees: Sequence[Tree]) -> GpuCode:
    facts = [each for tree in trees for each in tree.gpu.values()]
    groups = {group for each in facts for group in each.groups}
    runtime = max((each.runtime for each in facts if each.runtime), key=numbers, default=None)
    return GpuCode(tuple(sorted(groups, key=repr)), runtime)


def verdict_on(tree: Tree, machine: Machine) -> Verdict:
    return worst(verdict for path in tree.gpu for _, verdict in _verdicts(tree, path, machine))


def machine_findings(tree: Tree, machine: Machine) -> Iterator[Finding]:
    for path, facts in tree.gpu.items():
        for gpu, verdict in _verdicts(tree, path, machine):
            if verdict.code:
                on = f"On {describe(machine)}, " if machine.label else ""
                number = f" CUDA error {verdict.cuda_error}." if verdict.cuda_error else ""
                lacking = _lacking(facts, gpu) if verdict.code == "gpu-not-covered" and gpu else ""
                report = error if machine.gpus or machine.driver else warning
                yield report(verdict.code, path, f"{on}{path} {verdict.reason}.{lacking}{number}", verdict.remedy)


def file_findings(tree: Tree) -> Iterator[Finding]:
    for path, facts in tree.gpu.items():
        for version in sorted(facts.compilers & table("cuda")["miscompiles"].keys()):
            message = f"{path} was built by nvcc {version}, which {table('cuda')['miscompiles'][version]}."
            yield warning("toolkit-miscompiles", path, message, "Build with another release of CUDA.")
        if facts.embeds_vendor:
            message = f"{path} holds one of NVIDIA's libraries, whose fatbins cannot be told from its own."
            yield warning("gpu-code-unknown", path, message, "Link NVIDIA's shared libraries for a full proof.")


def promise_findings(tree: Tree, target: Target) -> Iterator[Finding]:
    promise = target.supports
    # A GPU newer than the promised driver comes with a driver of its own time.
    pairs = [(gpu, cuda.driver_for(gpu, promise.driver)) for gpu in promise.gpus]
    for path, facts in tree.gpu.items():
        failures: dict[str, list[tuple[str, Verdict]]] = defaultdict(list)
        for gpu, driver in pairs:
            verdict = cuda.judge(facts.code, gpu, driver, target.os)
            if verdict.gpu_code == "jit" and not promise.jit and not libraries.is_vendor(posixpath.basename(path)):
                verdict = replace(verdict, code="gpu-not-native", reason=f"has only PTX for {gpu_label(gpu)}")
            failures[verdict.code].append((gpu, verdict))
        yield from (_broken_promise(path, facts, each) for code, each in failures.items() if code)
        yield from _wrong_toolkit(path, facts, toolkit_version(target.toolkit))
    uses_cuda = any(facts.groups or facts.runtime for facts in tree.gpu.values())
    needed = [name for binary in tree.binaries.values() for name in (*binary.needed, *binary.delayed)]
    if not uses_cuda and not any(libraries.is_driver(name) or libraries.is_vendor(name) for name in needed):
        remedy = "Turn CUDA on in the part's `cmake`, and check that `files` and `ship` take the backend."
        yield error("gpu-code-missing", ".", f"{target.id} has no GPU code, so it would run on the CPU.", remedy)


def _verdicts(tree: Tree, path: str, machine: Machine) -> Iterator[tuple[str | None, Verdict]]:
    os = tree.binaries[path].os or machine.os or "linux"
    for gpu in [None] if machine.gpus is None else [gpu.capability for gpu in machine.gpus if gpu.capability]:
        yield gpu, cuda.judge(tree.gpu[path].code, gpu, machine.driver, os)


def _lacking(facts: GpuFacts, gpu: str) -> str:
    lacking = sum(count for group, count in facts.groups.items() if not any(cuda.fits(image, gpu) for image in group))
    total = sum(facts.groups.values())
    return f" {lacking} of {total} fatbins lack it." if total > 1 else ""


def _broken_promise(path: str, facts: GpuFacts, failures: list[tuple[str, Verdict]]) -> Finding:
    gpu, verdict = failures[0]
    message = f"{path} {verdict.reason}.{_lacking(facts, gpu) if verdict.code == 'gpu-not-covered' else ''}"
    message += f" CUDA error {verdict.cuda_error}." if verdict.cuda_error else ""
    if verdict.code not in ("gpu-not-covered", "gpu-not-native", "ptx-too-new"):
        return error(verdict.code, path, message, verdict.remedy)
    others = ", ".join(gpu_label(other) for other, _ in failures[1:])
    flags = " ".join(f"-gencode arch=compute_{sm(other)},code=sm_{sm(other)}" for other, _ in failures)
    remedy = f"Let the project keep the CMAKE_CUDA_ARCHITECTURES that it is given, or add {flags}."
    return error(verdict.code, path, message + (f" The promise is also broken for {others}." if others else ""), remedy)


def _wrong_toolkit(path: str, facts: GpuFacts, version: str) -> Iterator[Finding]:
    """Older code within the major version is fine, as from a prebuilt library."""
    if libraries.is_vendor(posixpath.basename(path)):
        return
    ptx = numbers(table("cuda")["toolkits"][version]["ptx"])
    found = [f"nvcc {each}" for each in sorted(facts.compilers) if numbers(each)[:2] > numbers(version)]
    found += [f"CUDA {facts.runtime}"] if facts.runtime not in (None, version.partition(".")[0]) else []
    found += [f"PTX {image.ptx_version}" for image in facts.images if numbers(image.ptx_version or "") > ptx]
    if found:
        message = f"{path} was built with {found[0]}, but the target is cuda-{version}."
        yield error("toolkit-mismatch", path, message, "Build with $CUDACXX, not with an nvcc of the project's choice.")
