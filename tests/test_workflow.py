"""The release workflow, linted and then run job by job."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from gpuship.cli.scaffold import workflow
from kit.actions import Workflow
from kit.project import CONFIG, sample
from kit.tools import ROOT, conda, run

# A group starts early. Left for last, its longest test would keep the other workers waiting.
pytestmark = pytest.mark.xdist_group("workflow")

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))
TAG = {"event_name": "push", "ref_type": "tag"}


def committed(project, store):
    shutil.copytree(ROOT / ".github", project / ".github")
    config = (project / "matrix.yaml").read_text()
    project.write(
        {"matrix.yaml": config.replace("dist/store", store) if "publish" in config else f"{config}publish: {store}\n"}
    )
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"], ["tag", "v1.10"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command, cwd=project.folder)
    return project.folder


def test_this_repository_uses_the_workflow_that_init_writes():
    assert (ROOT / ".github/workflows/release.yml").read_text() == workflow(".")


def test_actionlint_and_zizmor_pass():
    tools = conda("actionlint", "shellcheck") / "bin"
    run(tools / "actionlint", *WORKFLOWS, env=os.environ | {"PATH": str(tools)})
    run(Path(sys.executable).with_name("zizmor"), "--offline", *WORKFLOWS)


def test_the_jobs_publish_what_one_machine_does(released_sample, tmp_path, bucket, minio):
    jobs = Workflow(committed(sample(tmp_path / "repository"), f"s3://{bucket}"), tmp_path, TAG)
    assert set(jobs.run().values()) == {"success"}, jobs.log
    published = json.load(minio.get_object(Bucket=bucket, Key="nearest/1.10/manifest.json")["Body"])

    def files(manifest):
        return {target["id"]: target["packs"] for target in manifest["targets"]}

    assert files(published) == files(released_sample.manifest("1.10", "nearest"))
    assert "| windows-x86_64-cuda-13.0 |" in jobs.summary.read_text()


@pytest.mark.parametrize(
    ("github", "sabotage", "results"),
    [
        (TAG, "build-app-linux-x86_64", ["success", "failure", "skipped", "skipped"]),
        (TAG, "test-linux-x86_64-cpu", ["success", "success", "failure", "skipped"]),
        ({"event_name": "pull_request", "ref_type": "branch"}, None, ["success", "success", "success", "skipped"]),
    ],
)
def test_a_failed_job_or_a_pull_request_publishes_nothing(project, tmp_path, bucket, minio, github, sabotage, results):
    assert list(Workflow(committed(project, f"s3://{bucket}"), tmp_path, github, sabotage).run().values()) == results
    assert minio.list_objects_v2(Bucket=bucket)["KeyCount"] == 0


def test_runners_follow_the_targets_and_the_config(tmp_path):
    project = sample(tmp_path)
    project.edit("matrix.yaml", "publish:", "runners: {gpu: [self-hosted, h100]}\npublish:")
    runners = {job["id"]: job["runner"] for job in project.json("plan", "--github")["targets"]}
    assert runners["linux-x86_64-cuda-12.8"] == ["self-hosted", "h100"]
    assert [runners[id][0] for id in ("linux-x86_64-cpu", "linux-aarch64-cpu", "windows-x86_64-cuda-12.8")] == [
        "ubuntu-24.04",
        "ubuntu-24.04-arm",
        "windows-2022",
    ]


def test_a_failure_is_an_annotation_of_one_line(project):
    project.write({"matrix.yaml": CONFIG.replace("expect: app", 'expect: "100%"')})
    (line, *_) = (
        each
        for each in project("smoke", status=1, env={"GITHUB_ACTIONS": "true"}).stderr.splitlines()
        if each.startswith("::")
    )
    assert line.startswith("::error title=gpuship::") and "100%25" in line and "%0A" in line
