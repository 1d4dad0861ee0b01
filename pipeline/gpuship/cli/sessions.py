"""`nox -s smoke`."""

import sys
from pathlib import Path

import nox

from gpuship.errors import GpushipError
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
        command = [sys.executable, "-m", "gpuship", "smoke", "--config", str(config), "--target", target]
        session.run(*command, *session.posargs, external=True)
