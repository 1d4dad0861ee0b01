"""Asks a program one short question. The installer has only this; all else runs programs with `work.process`."""

import subprocess
import tempfile
from collections.abc import Sequence


def output_of(command: Sequence[str], timeout: float) -> str | None:
    """None where the program fails or hangs."""
    # A file, not a pipe: a child that outlives its parent would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=timeout, check=True)
        except subprocess.SubprocessError:
            return None
        output.seek(0)
        return output.read().decode(errors="replace")
