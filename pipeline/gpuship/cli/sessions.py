"""`nox -s smoke`."""

import shlex
import sys
from contextlib import redirect_stderr
from pathlib import Path

import nox

from gpuship.cli import program
from gpuship.errors import ExitStatus, GpushipError
from gpuship.matrix.planner import make_plan


def define_sessions(config: Path) -> None:
    try:
        targets = [planned.target for planned in make_plan(config, version="0").targets]
    except GpushipError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    cases = []
    for each in targets:
        tags = [str(each.os), str(each.arch), each.toolkit]
        cases.append(nox.param(each.id, id=each.id, tags=tags))

    @nox.session(venv_backend="none")
    @nox.parametrize("target", cases)
    def smoke(session: nox.Session, target: str) -> None:
        """Build what is missing, and run one target's tests."""
        # A target with no test that can run here fails: to nox a skipped session is a success.
        words = ["smoke", "--config", str(config), "--target", target, *session.posargs]
        session.log(f"gpuship {shlex.join(words)}")
        # In nox's own process, so that whatever ends nox ends the run.
        with redirect_stderr(sys.stdout):  # as nox does for a command
            status = program.run(words)
        if status == ExitStatus.INTERRUPTED:
            raise KeyboardInterrupt
        if status:
            session.error(f"exit status {status}")
