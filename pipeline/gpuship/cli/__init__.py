"""Tasks, terminal output and exit codes. Nothing else prints."""

import sys


def main() -> None:
    from gpuship.cli.program import run

    sys.exit(run(sys.argv[1:]))
