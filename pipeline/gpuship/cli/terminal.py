"""Draws progress on stderr and results on stdout."""

import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from gpuship import events
from gpuship.cli import actions
from gpuship.cli.screen import Cell, Screen
from gpuship.errors import GpushipError
from gpuship.events import Stage
from gpuship.records.audit import Finding
from gpuship.records.text import human_size

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_ENDINGS = {True: ("done", "green"), False: ("FAILED", "bold red"), None: ("not run", "yellow")}


class Terminal:
    def __init__(self, *, json: bool = False, explain: bool = False) -> None:
        self.json, self._explain = json, explain
        self._mutex = threading.RLock()
        self._begun: dict[tuple[str, str], tuple[float, str]] = {}
        self._bars: dict[str, TaskID | None] = {}
        self._live: Progress | None = None
        self._err = Screen(sys.stderr)
        self._out = self._err if json else Screen(sys.stdout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live.stop()

    def say(self, *cells: Cell) -> None:
        self._out.line(cells)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        self._out.table(headers, list(rows))

    def error(self, error: GpushipError) -> None:
        self._problem("error", "", error.message, error.remedy, self._err)

    def finding(self, finding: Finding, where: str = "") -> None:
        label = f" [{finding.code}]" + (f" {where}" if where else "")
        self._problem(finding.severity, label, finding.message, finding.remedy, self._out)

    def on_event(self, event: events.Event) -> None:
        with self._mutex:
            if isinstance(event, events.Note):
                self._err.line([("warning: ", "yellow") if event.warning else "", event.text])
            elif isinstance(event, events.Started):
                self._begun[event.stage, event.subject] = time.monotonic(), event.why
                self._show_bar(f"{event.stage} {event.subject}", announce=event.stage == Stage.BUILD)
            elif isinstance(event, events.Finished):
                self._finished(event)
            else:
                self._progress(event)

    def _finished(self, event: events.Finished) -> None:
        begun, why = self._begun.pop((event.stage, event.subject))
        self._hide_bar(f"{event.stage} {event.subject}")
        word, style = _ENDINGS[event.ok]
        detail = f"  {duration(time.monotonic() - begun)}" + (f", because {why}" if self._explain and why else "")
        self._err.line([(f"{word:>7} ", style), (f"{event.stage:<7} ", "bold"), event.subject, (detail, "dim")])

    def _progress(self, event: events.Progress) -> None:
        if event.closed:
            self._hide_bar(event.label)
        elif event.total != 0 and (bar := self._show_bar(event.label, announce=True)) is not None and self._live:
            amount = human_size(event.done) if event.unit == "bytes" else f"{event.done}/{event.total} {event.unit}"
            self._live.update(bar, completed=event.done, total=event.total, amount=amount)

    def _show_bar(self, label: str, *, announce: bool) -> "TaskID | None":
        """Without a terminal, a job that may take long gets a line instead."""
        if label not in self._bars:
            if self._err.is_terminal:
                self._bars[label] = self._started_live().add_task(label, total=None, amount="")
            else:
                self._bars[label] = None
                if announce:
                    self._err.line([f"{'...':>7} {label}"])
        return self._bars[label]

    def _hide_bar(self, label: str) -> None:
        if (bar := self._bars.pop(label, None)) is not None and self._live:
            self._live.remove_task(bar)

    def _started_live(self) -> "Progress":
        if self._live is None:
            from rich import progress

            text = [progress.TextColumn(f"{{task.{name}}}", markup=False) for name in ("description", "fields[amount]")]
            columns = (progress.SpinnerColumn(), text[0], progress.BarColumn(20), text[1], progress.TimeElapsedColumn())
            self._live = progress.Progress(*columns, console=self._err.console, transient=True, refresh_per_second=4)
            self._live.start()
        return self._live

    def _problem(self, severity: str, label: str, message: str, remedy: str, screen: Screen) -> None:
        style = "bold red" if severity == "error" else "bold yellow"
        screen.line([(severity, style), (label, "bold"), ": ", message])
        if remedy:
            screen.line([("  → " if screen.is_unicode else "  -> ", "cyan"), remedy])
        actions.annotate(severity, label.strip(), f"{message}\n{remedy}")


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.1f} min"
