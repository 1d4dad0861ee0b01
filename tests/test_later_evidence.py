"""What is run after a version was published counts only for the same tests on the same bytes."""

import hashlib
import shutil
from dataclasses import replace

import pytest

from gpuship.errors import ReleaseError, StoreError
from gpuship.publish import channels, evidence
from kit.project import HEAD
from kit.releases import Releases, with_evidence
from kit.scripted import GPU, ON_GPU, SH, machine_with, scripted
from kit.servers import serving_folder

RELEASE = ("release", "--version", "1")


def stored_evidence(project):
    return sorted(path.name for path in (project / "dist/store/app/1").glob("evidence/*"))


def test_only_the_published_test_counts(tmp_path):
    test = {"gpu": True, "data": {"x": "input.txt"}, "run": ["bin/t", "{data.x}"], "expect": "hello"}
    head = GPU + "publish: {require: {stable: [gpu]}}\n"
    project = scripted(tmp_path / "p", head, {"t": (f'{ON_GPU} && cat "$1"', test)}).write({"input.txt": "hello"})
    gpu = machine_with(tmp_path)
    project(*RELEASE, env=machine_with(tmp_path / "none", " "))
    for file, old, new in (
        ("matrix.yaml", '"{data.x}"]', '"{data.x}", "--quick"]'),
        ("matrix.yaml", '"expect": "hello"', '"expect": "h"'),
        ("matrix.yaml", '"name": "t"', '"name": "u"'),
        ("input.txt", "hello", "hello, easier"),
    ):
        project.edit(file, old, new)
        assert "its evidence is not added" in project(*RELEASE, env=gpu).stderr
        project.edit(file, new, old)
    assert "did not run on a GPU" in project("promote", "1", status=1).stderr and stored_evidence(project) == []
    assert "not added" not in project(*RELEASE, env=gpu).stderr
    project("promote", "1")


def test_downloaded_data_counts_by_its_digest_and_name(tmp_path):
    (tmp_path / "served/moved").mkdir(parents=True)
    for name in ("in.txt", "other.txt", "moved/in.txt"):
        (tmp_path / "served" / name).write_text("hello")
    gpu = machine_with(tmp_path)
    with serving_folder(tmp_path / "served") as url:
        first = url.replace("//", "//bob:old@") + "/in.txt?token=1"
        data = {"x": {"url": first, "sha256": hashlib.sha256(b"hello").hexdigest()}}
        test = {"gpu": True, "data": data, "run": ["bin/t", "{data.x}"], "expect": "hello"}
        head = GPU + "publish: {require: {stable: [gpu]}}\n"
        project = scripted(tmp_path / "p", head, {"t": (f'{ON_GPU} && cat "$1"', test)})
        project(*RELEASE, env=machine_with(tmp_path / "none", " "))
        project.edit("matrix.yaml", first, f"{url}/other.txt")
        assert "its evidence is not added" in project(*RELEASE, env=gpu).stderr
        project.edit("matrix.yaml", f"{url}/other.txt", url.replace("//", "//eve:new@") + "/moved/in.txt?token=2")
        assert "not added" not in project(*RELEASE, env=gpu).stderr
    project("promote", "1")


@pytest.fixture
def published(tmp_path):
    releases = Releases(tmp_path, tmp_path / "store")
    manifest = releases.manifest("1")
    target = with_evidence(manifest.targets[0], ("t", "not-run"))
    target = replace(target, evidence=(replace(target.evidence[0], test_digest="a" * 12 + "1" * 52),))
    releases.publish(replace(manifest, targets=(target,)))
    return releases.product, target


@pytest.mark.parametrize(
    ("change", "counts"),
    [
        ({}, True),
        ({"test_digest": "b" * 12 + "1" * 52}, True),  # another gpuship ran it
        ({"test_digest": "a" * 12 + "2" * 52}, False),
        ({"test_digest": ""}, False),
        ({"test": "renamed"}, False),
        ({"packs": ("0" * 64,)}, False),
        ({"automatic": True, "room": "older CPU"}, False),
    ],
)
def test_whatever_is_in_the_store_already(published, change, counts):
    product, target = published
    later = replace(target.evidence[0], kind="native", passed=True, **change)
    evidence.add(product, "1", evidence.LaterEvidence(target.id, (later,)))
    if counts:
        channels.promote(product, "1", "stable", ["run"])
    else:
        with pytest.raises(ReleaseError, match="was not run"):
            channels.promote(product, "1", "stable", ["run"])


def test_only_a_failure_of_the_published_test_and_promise_is_recorded(published):
    product, target = published
    failure = replace(target.evidence[0], kind="native")
    for other in (
        target,  # it could not run
        replace(target, evidence=(replace(failure, test_digest="2" * 64),)),
        replace(target, evidence=(failure,), supports=replace(target.supports, driver="470")),
        replace(target, evidence=(failure,), packs=target.packs[:1]),
        replace(target, evidence=(failure,), id="another"),
    ):
        evidence.record_failures(product, "1", [other])
    assert evidence.paths_of(product, "1") == []

    evidence.record_failures(product, "1", [replace(target, evidence=(failure,))])
    (path,) = evidence.paths_of(product, "1")
    product.store.delete(product.key(path))
    with pytest.raises(StoreError, match="is missing"):
        channels.promote(product, "1", "stable", ())


def test_a_later_failure_stops_promotion_until_it_is_withdrawn(tmp_path):
    test = (f"echo private output; test ! -e {tmp_path}/broken", {"bare": False})
    project = scripted(tmp_path / "p", HEAD + SH, {"t": test})
    project(*RELEASE)
    (tmp_path / "broken").touch()
    shutil.rmtree(project / "dist/evidence")
    project(*RELEASE, "--dry-run", status=1)
    project(*RELEASE, status=1, env={"GITHUB_EVENT_NAME": "pull_request"})
    project(*RELEASE, "--to", tmp_path / "unused", status=1)
    assert stored_evidence(project) == [] and not (tmp_path / "unused").exists()

    assert "recorded there" in project(*RELEASE, status=1).stderr
    (name,) = stored_evidence(project)
    assert "private output" not in (project / f"dist/store/app/1/evidence/{name}").read_text()
    (tmp_path / "broken").unlink()
    assert "the store holds a failure" in project(*RELEASE).stderr
    assert "'t' failed" in project("promote", "1", status=1).stderr

    for file in (project / "dist/store/app/1").glob("*evidence/*-failed-*"):
        file.unlink()
    project("promote", "1")
    assert "all sound" in project("verify").stdout
