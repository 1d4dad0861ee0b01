"""The first released installer, taken from git, works with today's stores, and today's with its folders."""

import os
import shutil
import sys

import pytest

import gpuship
from kit.releases import Releases
from kit.servers import serving_folder
from kit.tools import ROOT, minisign_keys, run
from kit.updates import files_of, tree

FIRST_RELEASE = "f485768"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def first_installer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    if run("git", "archive", "-o", folder / "code.tar", FIRST_RELEASE, "pipeline", cwd=ROOT, status=None).returncode:
        pytest.skip("needs the project's history: git fetch --unshallow")
    run("tar", "xf", "code.tar", cwd=folder)
    code = "import gpuship.publish.extras as it; open('install.pyz', 'wb').write(it.installer_zipapp()); print(it)"
    said = run(sys.executable, "-c", code, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder / "pipeline")})
    assert str(folder) in said.stdout
    return folder / "install.pyz"


@pytest.fixture
def releases(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSHIP_CACHE", str(tmp_path / "cache"))
    minisign_keys(tmp_path / "pub", tmp_path / "secret")
    made = Releases(tmp_path / "work", tmp_path / "store")
    for version in "123":
        made.publish(version, key=str(tmp_path / "secret"))
    return made


@pytest.fixture
def as_then(first_installer, releases, tmp_path):
    def install(version, source=tmp_path / "store/app"):
        flags = ["--from", source, "--into", tmp_path / "app", "--machine", "gpu=none", "--key", tmp_path / "pub"]
        return run(sys.executable, "-I", first_installer, *flags, *(["--version", version] if version else [])).stdout

    return install


@pytest.fixture
def as_now(releases, tmp_path):
    return lambda version: gpuship.install(
        tmp_path / "store/app", tmp_path / "app", version=version, machine="gpu=none", key=tmp_path / "pub"
    )


def version_with(content, **more):
    return {"bin/app": content, "lib/runtime": b"shared", **more}


def test_it_installs_from_a_store_written_now(as_then, tmp_path):
    with serving_folder(tmp_path / "store") as url:
        assert "Installed app 3" in as_then(None, f"{url}/app")
    assert files_of(tree(tmp_path / "app")) == version_with(b"3")


def test_the_two_take_turns_on_one_folder(as_then, as_now, tmp_path):
    as_then("1")
    (tmp_path / "app/model").write_text("mine")
    assert not as_now("1").changed
    assert files_of(tree(as_now("2").path)) == version_with(b"2", model=b"mine")
    assert "up to date" in as_then("2")
    as_then("3")
    assert files_of(tree(tmp_path / "app")) == version_with(b"3", model=b"mine")


@pytest.mark.parametrize("is_still_published", [True, False])
def test_an_edit_in_its_folder_is_kept(as_then, as_now, tmp_path, is_still_published):
    as_then("1")
    (tmp_path / "app/bin/app").write_text("edited")
    os.utime(tmp_path / "app/bin/app", (4e9, 4e9))
    if not is_still_published:
        shutil.rmtree(tmp_path / "store/app/1")
    assert files_of(tree(as_now("2").path)) == version_with(b"2") | {"bin/app.yours": b"edited"}


def test_a_copy_of_its_folder_is_not_taken_for_edited(as_then, as_now, tmp_path):
    as_then("1")
    os.utime(tmp_path / "app/.gpuship.json", (0, 0))
    assert files_of(tree(as_now("2").path)) == version_with(b"2")


def test_a_folder_that_it_was_killed_with_comes_back(as_then, as_now, tmp_path):
    as_then("1")
    (tmp_path / "app/model").write_text("mine")
    (tmp_path / "app").rename(tmp_path / ".app.gpuship-old")
    assert files_of(tree(as_now("2").path)) == version_with(b"2", model=b"mine")
