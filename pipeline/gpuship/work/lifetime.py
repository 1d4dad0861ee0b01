"""Nothing outlives gpuship: no program, no container and no temporary folder, even after SIGKILL.

On Linux `keeper.py` sees to that. On Windows a job object ends the programs.
"""

import atexit
import functools
import itertools
import marshal
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuship import events
from gpuship.host.files import locked, read_own_file
from gpuship.host.native import native
from gpuship.work import process_tree

RUN_MARK = secrets.token_hex(process_tree.RUN_DIGITS)[: process_tree.RUN_DIGITS]

_KEEPER = Path(__file__).with_name("keeper.py")
_programs = itertools.count()
_mutex = threading.Lock()


def new_mark() -> str:
    """For a program that is about to start. Whatever carries it ends with this process."""
    with _mutex:
        _keeper()
        return f"{RUN_MARK}{next(_programs):0{process_tree.PROGRAM_DIGITS}x}"


def run_at_the_end(command: Sequence[str]) -> None:
    """For what is no child of this process. The command must do no harm if all was tidied up."""
    _tell([os.fsencode(word) for word in command])


@contextmanager
def temporary_folder(parent: Path | None = None, prefix: str = "gpuship-") -> Iterator[Path]:
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=prefix, ignore_cleanup_errors=True) as name:
        _tell(os.fsencode(Path(name).absolute()))
        yield Path(name)


@contextmanager
def sole_writer(lock: Path, waiting_for: str = "") -> Iterator[None]:
    """A lock on a folder that programs write to. Its holder's programs are gone before the next holder starts.

    The system frees a lock the moment that its holder dies, and the keeper may be slower, or may have been killed too.
    """
    note = lock.with_suffix(".holder")
    with locked(lock, waiting_for):
        # With the lock's inode, since a copy of the folder must not end the run that goes on in the original.
        place = f"{lock.stat().st_ino} "
        earlier = read_own_file(note).decode(errors="replace")
        if found := re.fullmatch(f"{place}([0-9a-f]{{{process_tree.RUN_DIGITS}}})", earlier):
            process_tree.kill(found[1])
        note.write_text(place + RUN_MARK)
        try:
            yield
        finally:
            note.unlink(missing_ok=True)


def _tell(message: bytes | list[bytes]) -> None:
    with _mutex:
        keeper = _keeper()
        if keeper is None or keeper.stdin is None:
            return
        try:
            keeper.stdin.write(marshal.dumps(message))
        except BrokenPipeError:
            _warn_of_no_keeper()


@functools.cache
def _warn_of_no_keeper() -> None:
    events.warn("gpuship's keeper process was killed. Should gpuship be killed too, its programs go on.")


@functools.cache
def _keeper() -> subprocess.Popen[bytes] | None:
    """In a session of its own, so that what ends gpuship's process group spares it."""
    if native.bind_children():
        return None
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", _KEEPER, RUN_MARK],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(_dismiss, keeper)
    return keeper


def _dismiss(keeper: subprocess.Popen[bytes]) -> None:
    with suppress(KeyboardInterrupt):
        keeper.communicate()
