"""Packs and evidence hold in every checkout of their commit, however git wrote its files. No build is ever shared."""

import json
import shutil
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from gpuship.build.left_out import is_tools
from gpuship.host.digests import file_digests, link_digest, scan
from gpuship.work.checkout import Checkout
from kit.project import HEAD, Project, committed, git
from kit.tools import path_with, system_compilers

CONFIG = (
    HEAD
    + """toolchains: system
parts:
  notes:
    source: {folder: app, patches: [fix.patch]}
    run: [cp, text, ../beside.txt, '{out}']
  app:
    source: app
    needs: [notes]
    run: [cp, show, '{out}']
smoke:
  - {name: reads, run: [show, '{data.one}', '{data.all}/linked'], data: {one: data/one, all: data}, expect: beside}
"""
)
FILES = {
    "matrix.yaml": CONFIG,
    ".gitignore": "/build\n/dist\n",
    ".gitattributes": "* text=auto\n*.bat eol=crlf\nshow eol=lf\ndos -text\n",
    "fix.patch": "--- a/other\n+++ b/other\n@@ -1 +1 @@\n-old\n+new\n",
    "beside.txt": "beside\n",
    "common/deep/header": "common\n",
    "app/text": "one\ntwo\n",
    "app/other": "old\n",
    "app/start.bat": "@echo off\r\n",
    "app/dos": "kept\r\n",
    "app/show": '#!/bin/sh\ncat "$@"\n',
    "data/one": "one\n",
}
LINKS = {
    "app/inside": "./text",
    "app/folder": "../common",
    "app/file": "../beside.txt",
    "app/nowhere": "absent/",
    "common/again": "deep/header",
    "data/linked": "../beside.txt",
}
CHANGES = {
    "app/text": b"one\r\nthree\r\n",
    "app/dos": b"kept\n",
    "app/start.bat": b"@echo off\n",
    "app/show": b'#!/bin/sh\r\ncat "$@"\r\n',
    "app/inside": b"other",
    "common/deep/header": b"changed\r\n",
}
AS_ON_WINDOWS = ("-c", "core.symlinks=false", "-c", "core.eol=crlf")
VERSION = ("--version", "1")


@pytest.fixture(autouse=True)
def compilers(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", path_with(system_compilers(tmp_path_factory.mktemp("bin"))))


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("origin"), FILES)
    (project / "app/show").chmod(0o755)
    for name, target in LINKS.items():
        (project / name).symlink_to(target)
    submodule = committed(Project(tmp_path_factory.mktemp("submodule"), {".gitattributes": "* text=auto\n"}))
    git(project, "init")
    git(project, "submodule", "add", submodule.folder, "app/module")
    return committed(project)


def clone(origin, folder, *settings):
    """And the environment of another machine."""
    git(origin, *settings, "clone", "--recurse-submodules", *settings, origin.folder, folder / "project")
    return Project.at(folder / "project"), {"GPUSHIP_CACHE": str(folder / "cache")}


def test_packs_and_evidence_travel_between_checkouts(origin, tmp_path):
    linux, linux_env = clone(origin, tmp_path / "linux")
    windows, env = clone(origin, tmp_path / "windows", *AS_ON_WINDOWS)
    assert (windows / "app/text").read_bytes() == b"one\r\ntwo\r\n"
    assert b"\r\n" in (windows / "app/module/main.c").read_bytes()
    assert (windows / "app/folder").read_text() == "../common"
    linux("bundle", *VERSION, "--save", tmp_path / "packs.tar", env=linux_env)
    windows("smoke", *VERSION, "--load", tmp_path / "packs.tar", "--save", tmp_path / "results.tar", env=env)
    stages = linux.stages("smoke", *VERSION, "--load", tmp_path / "results.tar", env=linux_env)
    assert stages == {}

    for name in ("app/text", "fix.patch"):
        (windows / name).write_bytes((windows / name).read_bytes() + b"more\r\n")
    refusal = windows("audit", *VERSION, "--load", tmp_path / "packs.tar", env=env, status=2).stderr
    assert "out of date: the source, a patch changed" in refusal


def test_a_build_goes_by_the_bytes_and_its_packs_hold_elsewhere(origin, tmp_path):
    project, env = clone(origin, tmp_path / "windows", "-c", "core.eol=crlf")
    project("bundle", *VERSION, "--save", tmp_path / "packs.tar", env=env)
    (record,) = project.folder.glob("dist/parts/notes-*.json")
    assert "beside.txt" in json.loads(record.read_text())["plain_reads"]
    elsewhere, other_env = clone(origin, tmp_path / "linux")
    elsewhere("audit", *VERSION, "--load", tmp_path / "packs.tar", env=other_env)

    git(project, "config", "core.eol", "lf")
    (project / "app/text").unlink()
    git(project, "checkout", "app/text")
    assert "the source" in project.stages("bundle", *VERSION, env=env)["build notes-linux-x86_64"]
    assert (project / "build/parts/notes-linux-x86_64/out/text").read_bytes() == b"one\ntwo\n"


def test_each_real_change_is_seen(origin, tmp_path):
    def differences():
        checkout = Checkout(tmp_path, is_tools)
        plain = checkout.digests(project / "app", scan(project / "app", tmp_path / "memo", is_tools))
        return {name for name in {*plain, *on_linux} if plain.get(name) != on_linux.get(name)}

    on_linux = file_digests(origin / "app", tmp_path / "other", is_tools)
    project, _ = clone(origin, tmp_path, *AS_ON_WINDOWS)
    assert differences() == set()
    for name, content in CHANGES.items():
        (project / name).write_bytes(content)
    assert differences() == {"text", "dos", "start.bat", "show", "inside", "folder/deep/header"}
    shutil.rmtree(project / ".git")  # and so nothing vouches for the rest
    assert {"other", "file", "folder"} < differences()


def test_a_link_with_backslashes_is_the_same_link():
    assert link_digest(PureWindowsPath(r"..\common\header")) == link_digest(PurePosixPath("../common/header"))
    assert link_digest(PurePosixPath(r"..\common\header")) != link_digest(PurePosixPath("../common/header"))


@pytest.mark.parametrize(("word", "warns"), [("same", False), ("$$", True)])
def test_parts_from_two_jobs_are_held_to_the_same_headers_of_what_they_need(tmp_path, word, warns):
    parts = "parts:\n  base: {run: [sh, base.sh, '{out}']}\n  app: {needs: base, run: [cp, main.c, '{out}']}\n"
    files = {"matrix.yaml": f"{HEAD}toolchains: system\n{parts}"}
    files["base.sh"] = f'echo {word} > "$1/base.h"; echo $$ > "$1/date.txt"'
    for name in ("base", "app"):
        flags = ["--version", "1", "--part", f"{name}-linux-x86_64", "--save", tmp_path / f"in/{name}.tar"]
        Project(tmp_path / name, files)("bundle", *flags)
    said = Project(tmp_path / "test", files)("audit", "--version", "1", "--load", tmp_path / "in").text
    assert ("app-linux-x86_64 was compiled with other headers of base-linux-x86_64" in said) == warns
