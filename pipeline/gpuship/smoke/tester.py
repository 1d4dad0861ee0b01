"""Decides which runs a target's tests get on this machine, and skips those that have passed."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from gpuship import events
from gpuship.compat import machines
from gpuship.compat.toolkits import family
from gpuship.host import machine
from gpuship.records.machine import Machine
from gpuship.records.plan import PlannedTarget
from gpuship.records.settings import Workspace
from gpuship.records.smoke import Evidence, SmokeTest, best_evidence, strength
from gpuship.records.target import Pack, Target, pack_digests, without_parts
from gpuship.smoke import data
from gpuship.smoke.containers import Container
from gpuship.smoke.gpus import Device, GpuFinder
from gpuship.smoke.ledger import Ledger
from gpuship.smoke.qemu import CPU_MODELS, Qemu, find_qemu
from gpuship.smoke.runner import NotRunError, Runner
from gpuship.smoke.trial import FailedError, Trial
from gpuship.smoke.wine import Wine, find_wine
from gpuship.toolchains.toolbox import Toolbox
from gpuship.work.packs import lay_out

AWKWARD_FOLDER = os.fsdecode("Ünï code 模型".encode())  # the same bytes in any locale


class Tester:
    def __init__(self, workspace: Workspace, toolbox: Toolbox, cleanup: ExitStack) -> None:
        self._workspace, self._toolbox = workspace, toolbox
        self._wine, self._gpus = Wine(toolbox, cleanup), GpuFinder()

    def smoke(self, planned: PlannedTarget, packs: Sequence[Pack], *, on_gpu: bool) -> list[Evidence]:
        """Runs the GPU tests or the others, and returns the evidence of all."""
        digests = {test.name: data.digest_of(test, planned.target.supports, self._workspace) for test in planned.tests}
        ledger = Ledger(self._workspace, planned.target.id, pack_digests(packs), digests)
        for test in (test for test in planned.tests if (test.gpu == "required") == on_gpu):
            blank = Evidence(test.name, "not-run", False, pack_digests(packs), on_gpu, test_digest=digests[test.name])
            for extra in (None, *self._extra_runners(planned.target, test)):
                self._settle(planned.target, test, packs, extra, blank, ledger)
        order = [test.name for test in planned.tests]
        return sorted(best_evidence(ledger.valid), key=lambda each: (order.index(each.test), each.room))

    def in_image(self, planned: PlannedTarget, packs: Sequence[Pack], runner: Container) -> Iterator[Evidence]:
        for test in (test for test in planned.tests if not test.without):
            blank = Evidence(test.name, "not-run", False, pack_digests(packs), test.gpu == "required", runner.room)
            try:
                yield self._attempt(planned.target, test, packs, *self._equip(planned.target, test, runner, blank))
            except NotRunError as reason:
                yield replace(blank, reason=str(reason))

    def _settle(
        self,
        target: Target,
        test: SmokeTest,
        packs: Sequence[Pack],
        extra: Runner | None,
        blank: Evidence,
        ledger: Ledger,
    ) -> None:
        blank = replace(blank, room=extra.room if extra else "")
        try:
            runner, device, hoped = self._equip(target, test, extra, blank)
            if not _has_passed(hoped, ledger.valid):
                subject = f"{target.id}: {test.name}" + (f" ({blank.room})" if blank.room else "")
                with events.step(
                    events.Stage.SMOKE, subject, ledger.why_again(test.name, blank.room), NotRunError
                ) as ending:
                    evidence = self._attempt(target, test, packs, runner, device, hoped)
                    ending.ok = evidence.passed
                ledger.record(evidence)
        except NotRunError as reason:
            # The promised CPU is tried only where it can be.
            if not isinstance(extra, Qemu):
                ledger.record(replace(blank, reason=str(reason)))

    def _equip(
        self, target: Target, test: SmokeTest, extra: Runner | None, blank: Evidence
    ) -> tuple[Runner, Device | None, Evidence]:
        """The runner, the GPU, and the evidence that a pass would give."""
        if isinstance(extra, Container) and (machine.host_os(), machine.host_arch()) != (target.os, target.arch):
            raise NotRunError(f"containers here are not {target.os} on {target.arch}")
        runner = extra or self.runner_for(target)
        hoped = replace(blank, kind=runner.kind, passed=True, runner=runner.name)
        if test.gpu != "required":
            return runner, None, hoped
        device = self.device_for(target, runner)
        return runner, device, replace(hoped, kind=device.kind, gpu=device.name, driver=device.driver)

    def device_for(self, target: Target, runner: Runner) -> Device:
        if runner.kind != "native":
            raise NotRunError(f"{runner.name} cannot reach a GPU")
        return self._gpus.device(target)

    def runner_for(self, target: Target) -> Runner:
        here = Machine(machine.host_os(), machine.host_arch(), glibc=machine.glibc(), cpu=machine.cpu_level())
        mismatch = machines.system_mismatch(target, here)
        if mismatch is None:
            return Runner()
        if (
            here.os == "linux"
            and target.os == "windows"
            and not machines.system_mismatch(target, replace(here, os="windows"))
        ):
            if find_wine() is None:
                raise NotRunError("Wine is not installed")
            return self._wine
        is_foreign = target.arch != here.arch
        if here.os == target.os == "linux" and (
            is_foreign or not machines.system_mismatch(target, replace(here, cpu=None))
        ):
            return Qemu(target, self._toolbox)
        raise NotRunError(f"the target {mismatch}")

    def _extra_runners(self, target: Target, test: SmokeTest) -> Iterator[Runner]:
        if target.os != "linux":
            return
        cpu, is_here = target.supports.cpu, (machine.host_os(), machine.host_arch()) == ("linux", target.arch)
        if is_here and target.arch == "x86_64" and test.gpu == "any" and cpu in CPU_MODELS and find_qemu(target.arch):
            yield Qemu(target, self._toolbox, room=f"{cpu} CPU")
        if test.gpu != "required" or family(target.toolkit).gpu == "nvidia":  # Docker passes in only NVIDIA's
            yield from map(Container, test.images)

    def _attempt(
        self,
        target: Target,
        test: SmokeTest,
        packs: Sequence[Pack],
        runner: Runner,
        device: Device | None,
        hoped: Evidence,
    ) -> Evidence:
        parent = self._workspace.build / "smoke"
        parent.mkdir(parents=True, exist_ok=True)
        inputs = {name: data.staged(file, self._workspace) for name, file in test.data.items()}
        with tempfile.TemporaryDirectory(dir=parent, prefix="", ignore_cleanup_errors=True) as name:
            scratch = Path(name)
            scratch.chmod(0o755)
            unpacked = lay_out(without_parts(packs, test.without), self._workspace, scratch / AWKWARD_FOLDER)
            root = runner.root if isinstance(runner, Container) and runner.root else unpacked
            trial = Trial(test, target, runner, unpacked, root, scratch, inputs)
            try:
                speedup = trial.run_on_gpu(device) if device else None
                if device is None:
                    trial.run_plain()
            except FailedError as failure:
                return replace(hoped, passed=False, reason=str(failure))
        return replace(hoped, speedup=speedup and round(speedup, 2))


def _has_passed(hoped: Evidence, known: Sequence[Evidence]) -> bool:
    same = [each for each in known if (each.test, each.room) == (hoped.test, hoped.room)]
    if any(each.failed and (each.runner, each.gpu) == (hoped.runner, hoped.gpu) for each in same):
        return False
    return any(
        each.passed
        and (
            strength(each.kind) > strength(hoped.kind)
            or (each.kind, each.gpu, each.driver) == (hoped.kind, hoped.gpu, hoped.driver)
        )
        for each in same
    )
