import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from gpuship.host.files import locked
from gpuship.smoke.runner import Launch
from gpuship.smoke.wine import Wine
from kit.project import Project, sample
from kit.tools import TOOLBOX, need, run


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    need("wine", "wine wine64")
    with ExitStack() as cleanup:
        runner = Wine(TOOLBOX, cleanup)

        def launch(*command, cwd=None, env=None):
            cwd = cwd or tmp_path_factory.mktemp("wine")
            return runner.run(Launch([*map(str, command)], cwd, env or {}, 300))

        runner.launch = launch
        yield runner


@pytest.fixture(scope="session")
def released_sample(tmp_path_factory, worker_id):
    """The root matrix.yaml, released once by `invoke release` for all the workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "sample"
    with locked(folder.with_suffix(".lock")):
        if not folder.exists():
            sample(folder)
            run(Path(sys.executable).with_name("invoke"), "release", "--version", "1.10", cwd=folder)
    return Project.at(folder)
