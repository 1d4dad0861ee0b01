"""One test on one runner: its run and, on a GPU, its CPU twin and its control run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gpuship.compat import libraries
from gpuship.records.smoke import Compare, EvidenceKind, GpuUse, SmokeTest
from gpuship.smoke import gpus, judging
from gpuship.smoke.results import FailedError, NotRunError, NotStartedError
from gpuship.smoke.runners.base import Runner
from gpuship.smoke.sitting import Sitting, Subject, fresh_sitting
from gpuship.work.process import Result

_PROVE_IT = "Make it fail without a GPU: a strict flag, an `expect` that only a GPU gives, or `compare.min_speedup`."


@dataclass(frozen=True)
class _CpuTwin:
    """The run of a test's `compare` command, which its other runs are held against."""

    compare: Compare
    result: Result

    def speedup_of(self, other: Result) -> float | None:
        return judging.speedup(self.compare, other, self.result)

    def fault_of(self, other: Result) -> str | None:
        disagreement = judging.disagreement(self.compare, other, self.result)
        return disagreement or judging.slowness(self.compare, self.speedup_of(other))


@dataclass(frozen=True)
class Trial:
    subject: Subject
    runner: Runner
    device: gpus.Device | None
    is_further_run: bool = False  # which is there to test the CPU or the libraries, and so gets no GPU unasked
    trace: list[str] | None = None  # if given, it collects what the loader says of the test's own run

    def run(self) -> float | None:
        """Raises FailedError or NotRunError unless it passes. Returns the speedup, where the test measures one."""
        if self.device:
            return self._run_on_gpu(self.device)
        hides_gpu = self.subject.test.gpu == GpuUse.HIDDEN or self.is_further_run
        with fresh_sitting(self.subject, self.runner) as sitting:
            self._traced_run(sitting, self._hidden if hides_gpu else {}, self.trace)
        return None

    @property
    def _hidden(self) -> dict[str, str]:
        return gpus.hiding(self.subject.target)

    def _run_on_gpu(self, device: gpus.Device) -> float | None:
        # The control comes first. After the real run it could fail on what that left on the host, and so seem a proof.
        control = self._control_run()
        result = self._gpu_run(device)
        twin = self._cpu_twin(device)
        if twin and (problem := twin.fault_of(result)):
            raise FailedError(problem, result.output)
        if isinstance(control, NotStartedError):
            raise NotRunError(f"with the GPU hidden it could not start, which proves nothing: it {control.problem}")
        if _passes(control, twin):
            self._refuse_as_no_proof(device)
        return twin.speedup_of(result) if twin else None

    def _control_run(self) -> Result | FailedError:
        try:
            with fresh_sitting(self.subject, self.runner) as sitting:
                return sitting.run(self.subject.test, self._hidden)
        except FailedError as failure:
            return failure

    def _gpu_run(self, device: gpus.Device) -> Result:
        trace = self.trace
        if trace is None and not self.runner.setting.bare:
            trace = []
        with fresh_sitting(self.subject, self.runner) as sitting:
            result = self._traced_run(sitting, device.env, trace, wants_gpu=True)
            self._refuse_borrowed_libraries("".join(trace or ()), self.runner.tree(sitting.unpacked))
        return result

    def _cpu_twin(self, device: gpus.Device) -> _CpuTwin | None:
        compare = self._compare_for(device)
        if compare is None:
            return None
        test = self.subject.test
        try:
            with fresh_sitting(self.subject, self.runner) as sitting:
                result = sitting.run(SmokeTest(test.name, compare.run, timeout=test.timeout), self._hidden)
        except FailedError as failure:
            raise FailedError(f"has a CPU command that {failure.problem}", failure.output) from failure
        return _CpuTwin(compare, result)

    def _compare_for(self, device: gpus.Device) -> Compare | None:
        compare = self.subject.test.compare
        if compare and device.kind != EvidenceKind.GPU:
            return replace(compare, min_speedup=None)
        return compare

    def _refuse_as_no_proof(self, device: gpus.Device) -> None:
        if self._compare_for(device) != self.subject.test.compare:
            raise NotRunError("only its speed tells it from the CPU, and this GPU is software")
        raise FailedError("passes with the GPU hidden too, so it proves nothing.", remedy=_PROVE_IT)

    def _traced_run(
        self, sitting: Sitting, env: Mapping[str, str], trace: list[str] | None, *, wants_gpu: bool = False
    ) -> Result:
        if trace is None:
            return sitting.run(self.subject.test, env, wants_gpu=wants_gpu)
        tracing = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(sitting.folder / "loaded")}
        result = sitting.run(self.subject.test, {**env, **tracing}, wants_gpu=wants_gpu)
        trace += [file.read_text("utf-8", "replace") for file in sorted(sitting.folder.glob("loaded.*"))]
        return result

    def _refuse_borrowed_libraries(self, trace: str, root: Path) -> None:
        """GPU machines tend to have a CUDA toolkit, which would stand in for a runtime that was not shipped."""
        contents = self.subject.contents
        needed = {name for binary in contents.tree.binaries.values() for name in binary.needed}
        needed -= contents.left_to_machine
        for path in map(Path, re.findall(r"calling init: (.+)", trace)):
            if path.name in needed and libraries.is_vendor(path.name) and not path.is_relative_to(root):
                raise FailedError(f"ran on this machine's own {path}, which is not in the packs")


def _passes(control: Result | FailedError, twin: _CpuTwin | None) -> bool:
    if isinstance(control, FailedError):
        return False
    return twin is None or twin.fault_of(control) is None
