"""The commands as an invoke collection."""

import inspect
import sys
from typing import Any

from invoke.collection import Collection
from invoke.context import Context
from invoke.tasks import Task

from gpuship.cli.command import FLAGS, Command, flag_name
from gpuship.cli.commands import COMMANDS
from gpuship.cli.program import parser_for


def collection() -> Collection:
    return Collection(*map(_task, COMMANDS.values()))


def _task(command: Command) -> Task[Any]:
    repeatable = [name for name, each in command.flags.items() if each.default == ()]

    def body(context: Context, **given: Any) -> None:
        # invoke hands --help to a task as the value that it was waiting for, and drops a last flag that has none.
        if any(value in ("--help", "-h", ["--help"]) for value in given.values()):
            parser_for(command).print_help()
            return
        given |= {name: [""] for name in repeatable if sys.argv[-1] == flag_name(name)}
        if status := command.run(given):
            sys.exit(status)

    # invoke takes a flag's type from its default, and would split each value of a tuple into letters.
    flags = [each.replace(default=None) if name in repeatable else each for name, each in command.flags.items()]
    first = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    body.__signature__ = inspect.Signature([first, *flags])  # type: ignore[attr-defined]
    body.__name__, body.__doc__ = command.name, command.summary
    help = {flag_name(name).removeprefix("--"): FLAGS[name] for name in command.flags}
    positional = [name for name, each in command.flags.items() if each.default is inspect.Parameter.empty]
    return Task(body, positional=positional, iterable=repeatable, help=help, auto_shortflags=False)
