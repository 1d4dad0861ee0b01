"""The version is never a guess, and a tag's version is that of the tag's source."""

import json
import shutil
import subprocess
import sys

import pytest

from gpuship.errors import InputError, ReleaseError
from gpuship.matrix.planner import make_plan
from gpuship.release.provenance import read_provenance
from kit.project import HEAD, Project, committed, git
from kit.tools import script

CONFIG = HEAD + "parts: {app: {run: [sh, make.sh, '{out}']}}\n"
FILES = {"matrix.yaml": CONFIG, "make.sh": 'cp data "$1"\n', "data": "1"}
LOCK = '{"format": 1, "requests": {%s}}'


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    monkeypatch.delenv("CI_COMMIT_TAG", raising=False)


@pytest.fixture
def tagged(tmp_path):
    """Nothing is ignored, as in a first release."""
    return committed(Project(tmp_path / "project", FILES | {"gpuship.lock": LOCK % '"a": []'}), "v1.2.0")


@pytest.fixture
def buildable(tmp_path):
    """The same, with a lock that pins a real toolchain."""
    return committed(Project(tmp_path / "project", FILES), "v1.2.0")


def version(project, **options):
    return make_plan(project / "matrix.yaml", **options).version


def provenance(project, **options):
    return read_provenance(make_plan(project / "matrix.yaml", **options))


def refusal(project):
    with pytest.raises(InputError) as raised:
        provenance(project).refuse_dirty_tag()
    return str(raised.value)


def test_no_repository_and_no_commit_give_a_dev_version(project, monkeypatch):
    (project.folder.parent / ".git").mkdir()
    with monkeypatch.context() as without_git:
        without_git.setenv("PATH", "")
        assert version(project) == "0.0.0-dev.0000000"
    git(project, "init")
    assert version(project) == "0.0.0-dev.0000000"
    assert (provenance(project).commit, provenance(project).uncommitted) == (None, ())


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("HEAD", "rubbish", "not a git repository"),
        ("config", "[[[", "bad config line 1"),
        ("index", "rubbish", "index file"),
        ("refs/tags/v1.2.0", "", "v1.2.0"),
        ("BRANCH", "", "fatal:"),
        ("BRANCH", "1" * 40, "fatal:"),
    ],
)
def test_a_damaged_repository_is_an_error(tagged, file, content, cause):
    (tagged / ".git" / file.replace("BRANCH", git(tagged, "symbolic-ref", "HEAD"))).write_text(content)
    assert cause in refusal(tagged)
    assert provenance(tagged, version="3").commit is None


def test_a_repository_that_git_will_not_read_is_an_error(tagged, monkeypatch):
    with monkeypatch.context() as changed:
        changed.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        changed.setenv("GIT_CONFIG_NOSYSTEM", "1")
        changed.setenv("GIT_CONFIG_GLOBAL", str(tagged / "none"))
        assert "dubious ownership" in refusal(tagged) and f"--add safe.directory {tagged.folder}" in refusal(tagged)
        changed.setenv("PATH", "")
        assert "git is not on PATH" in refusal(tagged) and "--version" in refusal(tagged)
    shutil.rmtree(tagged / ".git")
    tagged.write({".git": "gitdir: /gone/worktrees/a\n"})
    assert "not a git repository: /gone/worktrees/a" in refusal(tagged)


def test_an_outer_repository_does_not_answer_for_a_damaged_one(tagged):
    inner = Project(tagged / "inner")
    assert version(inner) == "1.2.0"
    (committed(inner) / ".git/HEAD").write_text("rubbish")
    assert "inner/.git is not a git repository" in refusal(inner)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (["nightly"], "nightly"),
        (["b4567", "latest"], "b4567"),
        (["v2.0", "2.0", "nightly", "docs/v3"], "2.0"),
    ],
)
def test_tags_that_name_one_version(tagged, tags, expected):
    assert version(committed(tagged, *tags)) == expected


def test_of_two_tags_the_pushed_one_counts(tagged, monkeypatch):
    commit = git(committed(tagged, "v2.0-rc1"), "rev-parse", "HEAD")
    git(tagged, "tag", "--annotate", "-m", "Final", "v2.0")
    assert "several tags: v2.0, v2.0-rc1. Say which version this is with --version" in refusal(tagged)
    for variables, expected in [
        ({"GITHUB_REF": "refs/tags/v2.0"}, "2.0"),
        ({"GITHUB_REF_TYPE": "tag", "GITHUB_REF_NAME": "v2.0-rc1"}, "2.0-rc1"),
        ({"CI_COMMIT_TAG": "v2.0"}, "2.0"),
        ({"GITHUB_REF": "refs/tags/v3", "GITHUB_SHA": commit}, "3"),  # a checkout without tags
        ({"GITHUB_REF": "refs/tags/v3", "GITHUB_SHA": "0" * 40}, None),
        ({"GITHUB_REF": "refs/tags/v1.2.0", "GITHUB_SHA": commit}, None),
        ({"GITHUB_REF": "refs/heads/v2.0", "GITHUB_REF_TYPE": "branch", "GITHUB_REF_NAME": "v2.0"}, None),
    ]:
        with monkeypatch.context() as ci:
            for name, value in variables.items():
                ci.setenv(name, value)
            assert version(tagged) == expected if expected else "several tags" in refusal(tagged)


def test_a_shallow_clone_and_a_worktree_have_the_tag(tagged, tmp_path):
    git(tagged, "clone", "--depth=1", "--branch=v1.2.0", tagged.folder.as_uri(), tmp_path / "shallow")
    git(tagged, "worktree", "add", tmp_path / "worktree", "v1.2.0")
    for name in ("shallow", "worktree"):
        found = provenance(Project.at(tmp_path / name))
        assert (found.plan.version, found.commit, found.uncommitted) == ("1.2.0", git(tagged, "rev-parse", "HEAD"), ())


def test_every_kind_of_change_is_named(tagged, tmp_path):
    library = committed(Project(tmp_path / "library"))
    git(tagged, "submodule", "add", library.folder, "library")
    committed(tagged.write({"build/cmake/a.cmake": "", "dist/app.desktop": ""}), "v2")
    git(tagged, "config", "status.showUntrackedFiles", "no")
    git(tagged, "config", "diff.ignoreSubmodules", "all")
    edited = ["build/cmake/new.c", "data", "dist/app.desktop", "library/main.c", "new/é b.c", "staged"]
    tagged.write(dict.fromkeys(edited, "edited") | {"gpuship.lock": LOCK % '"a": [1]'})
    git(tagged, "add", "staged")
    (tagged / "main.c").unlink()
    index = (tagged / ".git/index").stat()
    assert provenance(tagged).uncommitted == tuple(sorted([*edited, "gpuship.lock", "main.c"]))
    assert "tag v2, but the tree has uncommitted changes: build/cmake/new.c, data" in refusal(tagged)
    assert (tagged / ".git/index").stat().st_mtime_ns == index.st_mtime_ns


def test_what_is_not_source_leaves_the_tree_clean(tagged):
    committed(tagged.write({"matrix.yaml": CONFIG + "publish: out/site\nsign: {manifest: secret.key}\n"}), "v2")
    names = "build/a/b.c dist/in/a.tar out/site/app/1/a out/site/.lock old/app/.lease old/.lock secret.key tasks.py"
    names += " logs/a.log __pycache__/tasks.pyc env/pyvenv.cfg env/lib/a.h .main.c.swp"
    tagged.write(dict.fromkeys(names.split(), "") | {"gpuship.lock": LOCK % '"a": [], "b": []'})
    with (tagged / "said.txt").open("w"):
        assert provenance(tagged).uncommitted == ()
    assert provenance(tagged).uncommitted == ("said.txt",)


def test_outside_the_source_only_untracked_code_counts(tagged):
    committed(tagged.write({"matrix.yaml": CONFIG.replace("run:", "source: src, run:"), "src/a": ""}), "v2")
    tagged.write(dict.fromkeys(["notes.txt", "include/a.h", "src/a.txt"], ""))
    assert provenance(tagged).uncommitted == ("include/a.h", "src/a.txt")


def test_a_change_during_the_build_is_seen(tagged):
    from_tag, given = provenance(tagged), provenance(tagged, version="3")
    tagged.write({"data": "2"})
    with pytest.raises(InputError, match="uncommitted changes: data"):
        from_tag.confirmed()
    dirty = given.confirmed()
    git(tagged, "stash")
    assert dirty.confirmed().uncommitted == ("data",)
    committed(tagged)
    for before in (from_tag, given):
        with pytest.raises(ReleaseError, match="HEAD moved"):
            before.confirmed()


def test_a_release_at_a_tag(buildable):
    buildable("bundle", "--save", "out/packs.tar")
    command = f"'{sys.executable}' -m gpuship release 2>&1 | tee said.txt"
    subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=buildable.folder, check=True)
    manifest = buildable.manifest("1.2.0")
    assert manifest["commit"] == git(buildable, "rev-parse", "HEAD") and "dirty" not in manifest
    (buildable / "said.txt").unlink()

    said = buildable.write({"data": "2"})("release", status=2).stderr
    assert "uncommitted changes: data." in said and "done" not in said
    assert buildable.json("bundle")["version"] == "1.2.0"
    assert "dirty: it had uncommitted changes in data." in buildable("release", "--version", "1.2.1").stdout
    assert buildable.manifest("1.2.1")["dirty"] is True
    assert "with uncommitted changes" in (buildable / "dist/store/app/1.2.1/index.html").read_text()


def test_a_commit_during_the_build_publishes_nothing(buildable):
    commit = f"git -C '{buildable.folder}' -c user.name=a -c user.email=a@b commit --allow-empty -m Later"
    script(buildable / "make.sh", f'cp data "$1"; {commit}')
    assert "commit or its tags changed" in buildable("release", "--version", "3", status=1).stderr

    test = {"name": "commits", "run": ["{root}/commit"], "bare": False}
    script(buildable / "commit", commit)
    buildable.write({"make.sh": 'cp commit "$1"', "matrix.yaml": f"{CONFIG}smoke: [{json.dumps(test)}]"})
    assert "HEAD moved" in buildable("release", "--version", "3", status=1).stderr
    assert not (buildable / "dist/store/app/3").exists()
