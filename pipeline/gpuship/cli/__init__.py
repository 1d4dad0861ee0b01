"""Tasks, terminal output and exit codes. Nothing else prints."""

import gc
import sys


def main() -> None:
    gc.set_threshold(50_000)  # a start makes many objects and no garbage
    from gpuship.cli.program import run

    status = run(sys.argv[1:])
    gc.freeze()  # or the exit walks them all
    sys.exit(status)
