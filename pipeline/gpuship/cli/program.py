"""`gpuship TASK`. The same commands as `invoke TASK`, without invoke, whose import takes as long as a check."""

import argparse
import inspect
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpuship.cli.command import FLAGS, Command, flag_name
from gpuship.cli.commands import COMMANDS
from gpuship.compat.tables import nearest
from gpuship.version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message[0].upper()}{message[1:]}.\nSee `{self.prog} --help`.\n")


def run(words: Sequence[str]) -> int:
    if not words or words[0] in ("--help", "-h", "--list", "-l"):
        print("usage: gpuship TASK [FLAGS] | gpuship TASK --help | gpuship --version\n")
        print("Builds, proves, smoke-tests and publishes native GPU software from one matrix.yaml.\n")
        print(*(f"  {name:<10}{command.summary}" for name, command in COMMANDS.items()), sep="\n")
        return 0
    if words[0] in ("--version", "-V"):
        print(f"gpuship {__version__}")
        return 0
    if words[0] not in COMMANDS:
        print(f"error: {words[0]!r} is not a task.\n{nearest(words[0], COMMANDS)}", file=sys.stderr)
        return 2
    command = COMMANDS[words[0]]
    return command.run(vars(parser_for(command).parse_args(words[1:])))


def parser_for(command: Command) -> argparse.ArgumentParser:
    parser = _Parser(f"gpuship {command.name}", description=command.summary, allow_abbrev=False)
    for name, parameter in command.flags.items():
        if parameter.default is inspect.Parameter.empty:
            parser.add_argument(name, metavar=name.upper(), help=FLAGS[name])
        elif parameter.default is False:
            parser.add_argument(flag_name(name), action="store_true", help=FLAGS[name])
        else:
            action = "append" if parameter.default == () else "store"
            parser.add_argument(
                flag_name(name), dest=name, action=action, metavar=name.strip("_").upper(), help=FLAGS[name]
            )
    return parser
