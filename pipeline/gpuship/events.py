"""Progress, announced by the library and drawn by whoever listens. Safe to call from any thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum


class Stage(str, Enum):  # noqa: UP042 (the installer runs on Python 3.10)
    BUILD = "build"
    BUNDLE = "bundle"
    AUDIT = "audit"
    SMOKE = "smoke"
    ARCHIVE = "archive"
    IMAGE = "image"
    PUSH = "push"
    PUBLISH = "publish"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Detail:
    """A line for those who ask for an explanation."""

    text: str


@dataclass(frozen=True)
class Started:
    """A stage runs for a part or target. `why` says what changed since it last ran."""

    stage: Stage
    subject: str
    why: str


@dataclass(frozen=True)
class Finished:
    stage: Stage
    subject: str
    ok: bool | None  # None where it turned out that it cannot run here


@dataclass(frozen=True)
class Progress:
    """`done` of `total` bytes (or other `unit`) of a long job. The last event of a label is `closed`."""

    label: str
    done: int
    total: int | None
    unit: str = "bytes"
    closed: bool = False


Event = Note | Detail | Started | Finished | Progress
_listeners: list[Callable[[Event], None]] = []


def emit(event: Event) -> None:
    for listener in tuple(_listeners):  # another thread may stop listening meanwhile
        listener(event)


def note(text: str) -> None:
    emit(Note(text))


def detail(text: str) -> None:
    emit(Detail(text))


def warn(text: str) -> None:
    emit(Note(text, warning=True))


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Those of this thread."""
    texts: list[str] = []
    thread = threading.get_ident()

    def collect(event: Event) -> None:
        if isinstance(event, Note) and event.warning and threading.get_ident() == thread:
            texts.append(event.text)

    with listening(collect):
        yield texts


@dataclass
class Ending:
    ok: bool | None = True


@contextmanager
def step(stage: Stage, subject: str, why: str = "", skipped_by: type[BaseException] | None = None) -> Iterator[Ending]:
    """The step fails if the block raises, or says so through the Ending. `skipped_by` is an error for "not run"."""
    emit(Started(stage, subject, why))
    ending = Ending()
    try:
        yield ending
    except BaseException as error:
        ending.ok = False
        if skipped_by and isinstance(error, skipped_by):
            ending.ok = None
        raise
    finally:
        emit(Finished(stage, subject, ending.ok))


@contextmanager
def progress(label: str, total: int | None, unit: str = "bytes") -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount that was just completed."""
    done = 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        emit(Progress(label, done, total, unit))

    advance(0)
    try:
        yield advance
    finally:
        emit(Progress(label, done, total, unit, closed=True))
