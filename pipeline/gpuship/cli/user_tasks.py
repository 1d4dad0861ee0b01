"""The tasks that need no config: `check` and `install`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.cli.command import Reply, command
from gpuship.cli.release_tasks import Text
from gpuship.cli.screen import Cell
from gpuship.cli.terminal import Terminal
from gpuship.errors import InputError

if TYPE_CHECKING:
    from gpuship.audit.check import CheckReport
    from gpuship.records.machine import Machine

_VERDICTS = {
    "native": ("native", "green"),
    "jit": ("JIT", "yellow"),
    "fails": ("fails", "red"),
    "unknown": ("unknown", "magenta"),
    "none": ("none in use", ""),
    None: ("-", "dim"),
}


@command
def check(terminal: Terminal, path: str, machine: Sequence[str] = (), json: bool = False) -> Reply:
    """Say which GPUs, drivers and systems some files run on, whoever built them. It runs none of them."""
    from gpuship.audit.check import check as examine
    from gpuship.compat.machines import parse_machine

    report = examine(Path(path), [_this_machine() if spec == "this" else parse_machine(spec) for spec in machine])
    has_errors = any(finding.severity == "error" for finding in report.findings)
    return Reply(report, lambda: _show_check(terminal, report), int(has_errors))


@command
def install(
    terminal: Terminal,
    from_: Text = None,
    into: Text = None,
    version: Text = None,
    channel: Text = None,
    machine: str = "this",
    require_gpu: bool = False,
    key: Text = None,
    json: bool = False,
) -> Reply:
    """Install or update the best build for a machine."""
    from gpuship.cli.standalone import summary
    from gpuship.installer.install import install as run

    if from_ is None or into is None:
        raise InputError("Both --from and --into are needed.", "Run `gpuship install --from STORE/NAME --into DIR`.")
    installed = run(from_, Path(into), version, channel, machine, key, require_gpu=require_gpu)
    return Reply(installed, lambda: terminal.say(summary(installed)))


def _this_machine() -> "Machine":
    from gpuship.host.machine import this_machine

    return this_machine()


def _show_check(terminal: Terminal, report: "CheckReport") -> None:
    needs = report.needs
    if not report.machines:
        facts = {"platform": ", ".join(needs.platforms), "glibc": needs.glibc, "driver": needs.driver}
        facts |= {"GPU code": ", ".join(needs.gpu_code) or "none", "libraries": ", ".join(needs.libraries)}
        for name, value in facts.items():
            if value:
                terminal.say((f"{name:<10}", "bold"), value, " or newer" if name in ("glibc", "driver") else "")
        terminal.say()
    if report.grid and not report.machines:
        rows: Iterable[Sequence[Cell]] = (
            (row.label, *(_VERDICTS[verdict] for verdict in row.verdicts)) for row in report.grid.rows
        )
        terminal.table(("GPU \\ driver", *report.grid.drivers), rows)
        terminal.say()
    for finding in report.findings:
        terminal.finding(finding)
    for judged in report.machines:
        number = f", CUDA error {judged.cuda_error}" if judged.cuda_error else ""
        verdict = (
            ("not judged", "") if judged.gpu_code == "unknown" and not report.findings else _VERDICTS[judged.gpu_code]
        )
        terminal.say((judged.machine, "bold"), ": GPU code: ", verdict, number)
    if not report.findings:
        terminal.say(("No findings.", "green"))


TASKS = (check, install)
