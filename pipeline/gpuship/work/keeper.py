"""Waits for gpuship to end, however it does, and then ends and removes what it left: keeper.py MARK

Its input is a pipe that only gpuship holds. Each message on it is a folder to remove, or a command to run.
"""

import marshal
import os
import sys

assert sys.platform != "win32"


def main(mark: str) -> None:
    _make_gpuship_importable()
    from gpuship.work import process_tree

    folders, commands = _listen()
    process_tree.kill(mark)
    for command in commands:
        os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)
    for folder in filter(os.path.isdir, folders):
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


def _make_gpuship_importable() -> None:
    """Without running its `__init__`, whose imports would triple the cost of the keeper."""
    package = type(sys)("gpuship")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    sys.modules["gpuship"] = package


def _listen() -> tuple[list[bytes], list[list[bytes]]]:
    folders: list[bytes] = []
    commands: list[list[bytes]] = []
    while True:
        try:
            message = marshal.load(sys.stdin.buffer)
        except EOFError:
            return folders, commands
        if isinstance(message, list):
            commands.append(message)
        else:
            folders.append(message)


if __name__ == "__main__":
    main(sys.argv[1])
