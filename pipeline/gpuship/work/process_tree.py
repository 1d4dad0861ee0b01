"""Finds and kills all that a program started, in each OS's way."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil

MARK_VARIABLE = "GPUSHIP_PROCESS"  # a daemon keeps it when it leaves its parent and session


def kill(leader: subprocess.Popen[bytes], mark: str) -> None:
    """`leader` was started in a session of its own, with `mark` in MARK_VARIABLE."""
    family = set()
    for relative in _relatives(leader, mark):
        family.add(relative)
        with suppress(psutil.Error):
            family.update(relative.children(recursive=True))
    # First and by its handle, so that it starts nothing more.
    leader.kill()
    for member in family:
        with suppress(psutil.Error):
            member.kill()


if sys.platform == "win32":

    def _relatives(leader: subprocess.Popen[bytes], mark: str) -> list[psutil.Process]:
        """What a finished program leaves is spared: MSVC's servers are shared with other builds."""
        if leader.poll() is None:
            with suppress(psutil.Error):
                return [psutil.Process(leader.pid)]
        return []

else:

    def _relatives(leader: subprocess.Popen[bytes], mark: str) -> list[psutil.Process]:
        """A process group is not enough: Ninja, Wine and daemons start their own."""
        relatives = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                candidate = psutil.Process(pid)
                if os.getsid(pid) == leader.pid or candidate.environ().get(MARK_VARIABLE) == mark:
                    relatives.append(candidate)
        return relatives
