"""`gpuship TASK`. The same commands as `invoke TASK`, without invoke, whose import takes as long as a check."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from gpuship.cli.command import Command
from gpuship.cli.commands import COMMANDS
from gpuship.cli.flags import Parser
from gpuship.compat.tables import nearest
from gpuship.errors import ExitStatus
from gpuship.host.files import write_line
from gpuship.records.text import without_credentials
from gpuship.version import __version__


class _Parser(Parser):
    def refuse(self, message: str) -> NoReturn:
        sentence = message[0].upper() + message[1:]
        self.exit(ExitStatus.UNUSABLE, f"error: {sentence}.\nSee `{self.prog} --help`.\n")


def run(words: Sequence[str]) -> int:
    task, *rest = words or ["--help"]
    if task in ("--help", "-h", "--list", "-l"):
        _print_tasks()
        return ExitStatus.DONE
    if task in ("--version", "-V"):
        print(f"gpuship {__version__}")
        return ExitStatus.DONE
    if task not in COMMANDS:
        print(f"error: {without_credentials(task)!r} is not a task.\n{nearest(task, COMMANDS)}", file=sys.stderr)
        return ExitStatus.UNUSABLE
    command = COMMANDS[task]
    return command.run(parser_for(command).values_in(rest))


def parser_for(command: Command) -> Parser:
    parser = _Parser(f"gpuship {command.name}", description=command.summary, allow_abbrev=False)
    for flag in command.flags:
        flag.add_to(parser)
    return parser


def _print_tasks() -> None:
    lines = [
        "usage: gpuship TASK [FLAGS] | gpuship TASK --help | gpuship --version\n",
        "Builds, proves, smoke-tests and publishes native GPU software from one matrix.yaml.\n",
        *(f"  {command.name:<10}{command.summary}" for command in COMMANDS.values()),
    ]
    write_line("\n".join(lines), sys.stdout)
