"""The commands as an invoke collection."""

import sys
from inspect import Parameter, Signature
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.tasks import Task

from gpuship.cli.command import Command
from gpuship.cli.commands import COMMANDS
from gpuship.cli.flags import Flag, Kind
from gpuship.cli.program import parser_for

# invoke takes a flag's kind from its parameter's default.
_DEFAULTS = {Kind.SWITCH: False, Kind.VALUE: None, Kind.REPEATABLE: None, Kind.POSITIONAL: Parameter.empty}


def collection() -> Collection:
    return Collection(*map(_task, COMMANDS.values()))


def _task(command: Command) -> Task[Any]:
    def body(context: Context, **parsed: Any) -> None:
        _run(command, parsed)

    context = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD)
    body.__signature__ = Signature([context, *map(_parameter, command.flags)])  # type: ignore[attr-defined]
    body.__name__ = command.name
    body.__doc__ = command.summary
    return Task(
        body,
        positional=[flag.identifier for flag in command.flags if flag.kind is Kind.POSITIONAL],
        iterable=[flag.identifier for flag in command.flags if flag.kind is Kind.REPEATABLE],
        help={flag.name: flag.help for flag in command.flags},
        auto_shortflags=False,
    )


def _parameter(flag: Flag[Any]) -> Parameter:
    return Parameter(flag.identifier, Parameter.POSITIONAL_OR_KEYWORD, default=_DEFAULTS[flag.kind])


def _run(command: Command, parsed: dict[str, Any]) -> None:
    # invoke hands --help to a task as the value that it was waiting for.
    if any(value in ("--help", "-h", ["--help"]) for value in parsed.values()):
        parser_for(command).print_help()
        return
    # It drops a repeatable flag that ends the line with no value. An empty one makes the command refuse it.
    for flag in command.flags:
        if flag.kind is Kind.REPEATABLE and sys.argv[-1] == str(flag):
            parsed[flag.identifier] = [""]
    if status := command.run(parsed):
        sys.exit(status)
