"""`gpuship TASK`: the same collection that `invoke TASK` runs."""

import inspect
import sys

from invoke.exceptions import Exit, ParseError
from invoke.program import Program

from gpuship.cli.tasks import collection
from gpuship.compat.tables import nearest
from gpuship.version import __version__


class Gpuship(Program):
    def __init__(self) -> None:
        super().__init__(version=__version__, namespace=collection(), name="gpuship", binary="gpuship")

    def parse_core_args(self) -> None:
        words = self.argv[1:]
        if words and words[0] in self._tasks() and {"--help", "-h"} & set(words):
            self.argv = [self.argv[0], "--help", words[0]]
        elif words and words[0] not in (*self._tasks(), "--help", "-h", "--version", "-V", "--list", "-l"):
            raise _unusable(f"{words[0]!r} is not a task.", nearest(words[0], self._tasks()))
        super().parse_core_args()

    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            raise _unusable(f"{error}".rstrip("!") + ".", f"See `gpuship {self.argv[1]} --help`.") from error
        # invoke takes a flag that the task lacks as one of its own, such as --dry.
        for flag in self.core_via_tasks.args.values():
            if flag.got_value:
                raise _unusable(f"{self.argv[1]} has no flag --{flag.name}.", f"See `gpuship {self.argv[1]} --help`.")

    def print_help(self) -> None:
        print("Usage: gpuship TASK [FLAGS]    gpuship TASK --help    gpuship --version\n")
        print("Builds, proves, smoke-tests and publishes native GPU software from one matrix.yaml.\n")
        tasks = collection().tasks
        self.print_columns([(name, (task.__doc__ or "").partition("\n")[0]) for name, task in tasks.items()])

    def print_task_help(self, name: str) -> None:
        summary, _, usage = inspect.cleandoc(collection()[name].__doc__ or "").partition("\n\n")
        print(f"Usage: {usage or f'gpuship {name} [FLAGS]'}\n\n{summary}\n")
        flags = self.parser.contexts[name].help_tuples()
        self.print_columns([(flag.replace("=STRING", " VALUE"), text) for flag, text in flags])

    def _tasks(self) -> list[str]:
        return list(self.namespace.tasks) if self.namespace else []


def _unusable(message: str, remedy: str) -> Exit:
    print(f"error: {message}\n{remedy}", file=sys.stderr)
    return Exit(code=2)
