"""Whatever is damaged under build/ and dist/ is redone, and the release is the same."""

import hashlib
import json
import os
import shutil

import pytest

from gpuship.host.files import machine_id
from gpuship.records import codec
from gpuship.records.settings import Workspace
from gpuship.work import packs
from kit.project import HEAD, Project, evidence_of
from kit.servers import serving_folder
from kit.tools import cc

CONFIG = """
name: app
matrix: {os: [linux], toolkit: [cpu]}
archive: app
parts: {app: {run: [sh, b.sh, "{out}"]}}
smoke:
  - name: reads
    run: [bin/show, "{data.file}", "{data.folder}/inner", "{data.far}"]
    expect: one two three
    data: {file: file.txt, folder: folder, far: {url: "%s/far.txt", sha256: "%s"}}
"""
BUILD = """
mkdir "$1/bin" "$1/lib"
printf '#!/bin/sh\\ncat "$@"\\n' > "$1/bin/show"
chmod +x "$1/bin/show"
echo 'int counter; int next(void) { return __atomic_is_lock_free(64, 0) + counter; }' |
  $CC $LDFLAGS -x c - -shared -fPIC -latomic -o "$1/lib/libapp.so"
"""


def emptied(value):
    """Of the same shape, but with nothing in any list."""
    if isinstance(value, dict):
        return {key: emptied(item) for key, item in value.items()}
    return [] if isinstance(value, list) else value


def hollow(path):
    try:
        path.write_text(json.dumps(emptied(json.loads(path.read_bytes()))))
    except ValueError:
        path.write_text("{}")


def zeros_at_the_same_time(path):
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def folder_instead(path):
    path.unlink()
    (path / "inner").mkdir(parents=True)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeros": zeros_at_the_same_time,
    "wrong shape": lambda path: path.write_text('[{"packs": 1}]'),
    "folder": folder_instead,
}


def own_files(project, *patterns):
    """A build's own folders are left to test_incremental.py, and the store is no record."""
    spared = [project / name for name in ("build/parts", "build/logs", "dist/store")]
    paths = [path for pattern in patterns for path in project.folder.glob(pattern) if path.is_file()]
    return [path for path in paths if not any(map(path.is_relative_to, spared))]


def released(project):
    shutil.rmtree(project / "dist/store", ignore_errors=True)
    document = project.json("release", "--version", "1")
    (target,) = project.manifest("1")["targets"]
    passed = sorted(key for key, each in evidence_of(document).items() if each["passed"])
    return target["packs"], target["archive"], target["supports"], document["targets"][0]["findings"], passed


def test_every_record_may_be_damaged_in_every_way(tmp_path):
    (tmp_path / "far.txt").write_text("three")
    with serving_folder(tmp_path) as url:
        config = CONFIG % (url, hashlib.sha256(b"three").hexdigest())
        files = {"matrix.yaml": config, "b.sh": BUILD, "file.txt": "one ", "folder/inner": "two "}
        project = Project(tmp_path / "p", files)
        sound = released(project)
        assert len(sound[0]) == 2 and ("loading lib/libapp.so", "library check") in sound[-1]
        for name, damage in DAMAGE.items():
            for path in own_files(project, "build/**/*", "dist/**/*"):
                damage(path)
            assert released(project) == sound, name

        # With their own records left sound, only their content can give them away.
        for path in own_files(project, "build/unpacked/*/**/*", "dist/packs/*/*", "dist/data/**/*"):
            zeros_at_the_same_time(path)
        for path in own_files(project, "build/libraries/*/*", "dist/audits/*", "dist/evidence/*/*"):
            hollow(path)
        assert released(project) == sound
        assert project.stages("release", "--version", "1", "--dry-run") == {}


def test_a_failed_audit_does_not_pass_once_its_findings_are_lost(tmp_path):
    project = Project(tmp_path, {"matrix.yaml": HEAD + "parts: {app: {run: [cp, -r, lib, '{out}']}}\n"})
    cc(project / "lib/libapp.so", "int main() {}", cc(tmp_path / "elsewhere/libgone.so", "int gone;"), "-u", "gone")
    findings = project.json("audit", status=1)["targets"][0]["findings"]
    hollow(*tmp_path.glob("dist/audits/*"))
    assert findings and project.json("audit", status=1)["targets"][0]["findings"] == findings


def test_a_pack_is_read_again_only_once_it_was_touched(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("content")
    workspace = Workspace(tmp_path)
    pack = packs.write_pack({"file": tmp_path / "file"}, "app", "linux", workspace)
    read = []
    monkeypatch.setattr(packs, "sha256_file", lambda path, real=packs.sha256_file: read.append(path) or real(path))
    assert packs.is_present(pack, workspace) and read == []
    os.utime(workspace.dist / pack.path, (1, 1))
    assert packs.is_present(pack, workspace) and packs.is_present(pack, workspace)
    assert read == [workspace.dist / pack.path]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_machine_id_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("GPUSHIP_CACHE", str(tmp_path))
    first = machine_id(create=True)
    DAMAGE[damage](tmp_path / "machine-id")
    assert machine_id() == ""
    second = machine_id(create=True)
    assert (len(second), machine_id()) == (32, second) and second != first


def test_json_that_is_nested_too_deeply_is_only_damaged():
    with pytest.raises(ValueError, match="too deeply"):
        codec.loads(Workspace, b"[" * 100_000)
