"""Asks a program one short question. The installer has only this; all else runs programs with `work.process`."""

import subprocess
import tempfile
from collections.abc import Sequence
from typing import NamedTuple


class Reply(NamedTuple):
    succeeded: bool
    output: str  # or why there is none


def output_of(command: Sequence[str], timeout: float) -> str | None:
    """None where the program fails or hangs."""
    reply = ask(command, timeout)
    if not reply.succeeded:
        return None
    return reply.output


def ask(command: Sequence[str], timeout: float) -> Reply:
    # A file, not a pipe: a child that outlives its parent would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            ended = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=timeout)
        except subprocess.TimeoutExpired:
            return Reply(succeeded=False, output=f"no answer in {timeout:g} s")
        except OSError as error:
            return Reply(succeeded=False, output=error.strerror or str(error))
        output.seek(0)
        return Reply(ended.returncode == 0, output.read().decode(errors="replace"))
