"""Makes a function into a command: each flag's help, errors without tracebacks, and the exit status."""

import inspect
import json
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpuship import events
from gpuship.cli import actions
from gpuship.cli.terminal import Terminal
from gpuship.errors import GpushipError, InputError, from_os_error
from gpuship.records import codec

FLAGS = {
    "config": "The config file. Default: matrix.yaml.",
    "target": "Only this target, by id or glob. Repeatable.",
    "part": "Only this part build, by the id that `plan` shows. Repeatable.",
    "version": "The version. For a release the default is the git tag, else 0.0.0-dev.HASH.",
    "to": "The store: a folder, or s3://bucket/prefix. Default: the config's.",
    "name": "The product's name in the store. Default: the config's.",
    "json": "Print one JSON document, and nothing else, on stdout.",
    "explain": "Say why each stage runs again.",
    "jobs": "Jobs at once. Default: one for each core and each 2 GiB of memory.",
    "load": "Take packs or evidence from a --save file, or a folder of them, and build nothing. Repeatable.",
    "save": "Write what was made to this tar file, for --load on another machine.",
    "allow_not_run": "Succeed even if this machine could run no test.",
    "partial": "Allow a version with only some of the targets.",
    "dry_run": "Show what would change in the store, and change nothing.",
    "github": "Give the job matrices of the release workflow.",
    "path": "A folder, tar, zip, wheel or binary.",
    "machine": "`this`, a preset such as colab-t4, or os=…,arch=…,gpu=…,driver=…,glibc=…,cpu=….",
    "from_": "STORE/NAME, as a URL or a folder.",
    "into": "The folder to install into.",
    "channel": "The channel. Default: stable for promote, else latest.",
    "require_gpu": "Fail rather than install the CPU build.",
    "key": "A minisign public key, or its file, that must have signed the manifest.",
    "keep": "How many of the newest versions to keep, besides those that channels name.",
    "schema": "Only print the config's JSON Schema, for completion in editors.",
    "push": "Push each image once its tests have passed.",
    "builder": "Make the builder image instead.",
}
_INTERRUPTED = 130


@dataclass(frozen=True)
class Reply:
    document: object  # for --json
    show: Callable[[], None]
    status: int = 0


@dataclass(frozen=True)
class Command:
    """`body` takes a Terminal, then its flags: positional with no default, repeatable with the default ()."""

    name: str
    summary: str
    body: Callable[..., Reply]

    @property
    def flags(self) -> dict[str, inspect.Parameter]:
        return dict(list(inspect.signature(self.body).parameters.items())[1:])

    def run(self, given: dict[str, Any]) -> int:
        terminal = Terminal(json=given.get("json", False), explain=given.get("explain", False))
        return _run(lambda: self.body(terminal, **_checked(given)), terminal)


def command(body: Callable[..., Reply]) -> Command:
    return Command(body.__name__, body.__doc__ or "", body)


def flag_name(parameter: str) -> str:
    return f"--{parameter.strip('_').replace('_', '-')}"


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """An unset variable leaves an empty value, and invoke takes a mistyped flag for a missing one."""
    for name, value in given.items():
        values = value if isinstance(value, list) else [value]
        if any(isinstance(each, str) and (not each or each.startswith("--")) for each in values):
            raise InputError(f"{flag_name(name)} needs a value.", FLAGS[name])
    return {name: value for name, value in given.items() if value is not None}


def whole_number(flag: str, text: str | None, least: int) -> int | None:
    if text is not None and not (text.isascii() and text.isdigit() and least <= int(text[:9]) <= 4096):
        raise InputError(f"{flag} {text} is not a whole number from {least} to 4096.", "Correct it.")
    return None if text is None else int(text)


def _run(work: Callable[[], Reply], terminal: Terminal) -> int:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with events.listening(terminal.on_event), terminal:
            reply = work()
    except (GpushipError, OSError) as caught:
        error = caught if isinstance(caught, GpushipError) else from_os_error(caught)
        terminal.error(error)
        reply = Reply({"error": error_json(error)}, lambda: None, error.exit_status)
    except KeyboardInterrupt:
        terminal.error(GpushipError("Interrupted.", "Run it again to go on from the last finished step."))
        return _INTERRUPTED
    if terminal.json:
        print(actions.defused_json(json.dumps(codec.to_json(reply.document), indent=2)))
    else:
        reply.show()
    return reply.status


def error_json(error: GpushipError) -> dict[str, str]:
    return {"message": error.message, "remedy": error.remedy}
