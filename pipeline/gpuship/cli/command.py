"""Makes a function into a command: its flags, errors without tracebacks, and the exit status."""

import json
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpuship import events
from gpuship.cli import actions
from gpuship.cli.flags import EXPLAIN, JSON, Flag, Given, refuse_unusable_values
from gpuship.cli.terminal import Terminal
from gpuship.errors import ExitStatus, GpushipError, from_os_error
from gpuship.host.files import write_line
from gpuship.records import codec


@dataclass(frozen=True)
class Reply:
    document: object  # for --json
    show: Callable[[], None] = lambda: None  # prints it for a reader
    status: int = ExitStatus.DONE


Body = Callable[[Terminal, Given], Reply]


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    flags: tuple[Flag[Any], ...]
    body: Body

    def run(self, parsed: Mapping[str, Any]) -> int:
        """Takes a parser's values by each flag's identifier, and returns the exit status."""
        terminal = Terminal(json=parsed.get(JSON.identifier, False), explain=parsed.get(EXPLAIN.identifier, False))
        _take_other_endings_for_ctrl_c()
        try:
            with events.listening(terminal.on_event), terminal:
                refuse_unusable_values(self.flags, parsed)
                reply = self.body(terminal, Given(self.flags, parsed))
        except GpushipError as error:
            reply = _failure(terminal, error)
        except OSError as error:
            reply = _failure(terminal, from_os_error(error))
        except KeyboardInterrupt:
            terminal.error(GpushipError("Interrupted.", "Run it again to go on from the last finished step."))
            return ExitStatus.INTERRUPTED
        if terminal.json:
            write_line(actions.defused_json(json.dumps(codec.to_json(reply.document), indent=2)), sys.stdout)
        else:
            reply.show()
        return reply.status


def command(*flags: Flag[Any]) -> Callable[[Body], Command]:
    """The function's name is the command's, and its docstring is the summary. Every command also takes --json."""

    def declare(body: Body) -> Command:
        return Command(body.__name__, body.__doc__ or "", (*flags, JSON), body)

    return declare


def error_json(error: GpushipError) -> dict[str, str]:
    return {"message": error.message, "remedy": error.remedy}


def _failure(terminal: Terminal, error: GpushipError) -> Reply:
    terminal.error(error)
    return Reply({"error": error_json(error)}, status=error.exit_status)


def _take_other_endings_for_ctrl_c() -> None:
    """A kill, or a terminal that is closed. What the caller chose to ignore, as nohup does, stays ignored."""
    if threading.current_thread() is not threading.main_thread():
        return
    for ending in signal.Signals:
        if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, signal.default_int_handler)
