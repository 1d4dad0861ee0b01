"""Waits for gpuship to end, however it does, and then ends and removes what it left: keeper.py MARK

Its input is a pipe that only gpuship holds. Each message on it is a folder to remove, or a command to run.
"""

import marshal
import os
import sys

assert sys.platform != "win32"

if __name__ == "__main__":  # started as a file, since importing the package would double its cost
    sys.path.append(os.path.dirname(__file__))
    import process_tree  # type: ignore[import-not-found]


def main(mark: str) -> None:
    folders, commands = _listen()
    process_tree.kill(mark)
    for command in commands:
        os.waitpid(os.posix_spawn(command[0], command, os.environ), 0)
    for folder in filter(os.path.isdir, folders):
        import shutil

        shutil.rmtree(folder, ignore_errors=True)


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
