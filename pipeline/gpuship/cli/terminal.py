"""Draws progress on stderr and results on stdout."""

import sys
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from gpuship import events
from gpuship.cli import actions
from gpuship.cli.bars import Bars
from gpuship.cli.screen import Cell, Screen
from gpuship.errors import GpushipError
from gpuship.events import Stage
from gpuship.records.audit import Finding, Severity
from gpuship.records.text import human_size

_ENDINGS = {True: ("done", "green"), False: ("FAILED", "bold red"), None: ("not run", "yellow")}
_SEVERITY_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow"}
_LONGEST_IN_SECONDS = 100


@dataclass(frozen=True)
class _Running:
    since: float
    why: str


class Terminal:
    def __init__(self, *, json: bool = False, explain: bool = False) -> None:
        self.json = json
        self._explain = explain
        self._mutex = threading.RLock()
        self._running: dict[str, _Running] = {}
        self._err = Screen(sys.stderr)
        self._out = self._err if json else Screen(sys.stdout)
        self._bars = Bars(self._err)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bars.stop()

    def say(self, *cells: Cell) -> None:
        self._out.line(cells)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        self._out.table(headers, list(rows))

    def error(self, error: GpushipError) -> None:
        _show_problem(self._err, Severity.ERROR, "", error.message, error.remedy)

    def finding(self, finding: Finding, where: str = "") -> None:
        label = f" [{finding.code}] {where}".rstrip()
        _show_problem(self._out, finding.severity, label, finding.message, finding.remedy)

    def on_event(self, event: events.Event) -> None:
        with self._mutex:
            match event:
                case events.Note(warning=True):
                    self._err.line([("warning: ", "yellow"), event.text])
                case events.Note():
                    self._err.line([event.text])
                case events.Detail() if self._explain:
                    self._err.line([(f"{'':16}{event.text}", "dim")])
                case events.Started():
                    self._started(event)
                case events.Finished():
                    self._finished(event)
                case events.Progress():
                    self._progress(event)

    def _started(self, event: events.Started) -> None:
        label = f"{event.stage} {event.subject}"
        self._running[label] = _Running(time.monotonic(), event.why)
        self._bars.show(label, may_take_long=event.stage is Stage.BUILD)

    def _finished(self, event: events.Finished) -> None:
        label = f"{event.stage} {event.subject}"
        running = self._running.pop(label)
        self._bars.hide(label)
        detail = f"  {duration(time.monotonic() - running.since)}"
        if self._explain and running.why:
            detail += f", because {running.why}"
        word, style = _ENDINGS[event.ok]
        self._err.line([(f"{word:>7} ", style), (f"{event.stage:<7} ", "bold"), event.subject, (detail, "dim")])

    def _progress(self, event: events.Progress) -> None:
        if event.closed:
            self._bars.hide(event.label)
        elif event.total != 0:
            self._bars.show(event.label, may_take_long=True)
            self._bars.update(event.label, event.done, event.total, _amount(event))


def duration(seconds: float) -> str:
    if seconds < _LONGEST_IN_SECONDS:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min"


def _amount(event: events.Progress) -> str:
    if event.unit == "bytes":
        return human_size(event.done)
    return f"{event.done}/{event.total} {event.unit}"


def _show_problem(screen: Screen, severity: Severity, label: str, message: str, remedy: str) -> None:
    screen.line([(str(severity), _SEVERITY_STYLES[severity]), (label, "bold"), ": ", message])
    if remedy:
        arrow = "→" if screen.is_unicode else "->"
        screen.line([(f"  {arrow} ", "cyan"), remedy])
    actions.annotate(severity, label.strip(), f"{message}\n{remedy}")
