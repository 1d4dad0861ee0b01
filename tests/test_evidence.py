"""Evidence travels between machines, names them, and cannot be lost."""

import itertools
import shutil

import pytest

from kit.project import HEAD, Project
from kit.scripted import GPU, ON_GPU, SH, machine_with, outcomes, scripted

T4 = GPU.replace("[H100]", "[T4]")


def with_only_the_config(builder, folder):
    return Project.at(folder).write({"matrix.yaml": (builder / "matrix.yaml").read_text()})


def test_evidence_travels_and_is_void_for_other_bytes(tmp_path):
    test = {"gpu": True, "data": {"x": "input.txt"}, "run": ["bin/t", "{data.x}"], "expect": "hello"}
    head = GPU + "source: src\npublish: {require: {latest: [gpu]}}\n"
    builder = scripted(tmp_path / "builder", head, {"t": (f'{ON_GPU} && cat "$1"', test)}).write({"input.txt": "hello"})
    shutil.move(builder / "bin", builder / "src/bin")
    builder("bundle", "--version", "1", "--save", tmp_path / "packs.tar")
    assert "it needs linux on x86_64 with driver 550 or newer" in builder("release", "--version", "1", status=1).stderr

    # Neither has the source, the data, a toolchain or the lock.
    tester, publisher = (with_only_the_config(builder, tmp_path / name) for name in "ab")
    offline = {"GPUSHIP_CACHE": str(tmp_path / "empty"), "HTTPS_PROXY": "http://127.0.0.1:9"}
    packs, results = ("--load", tmp_path / "packs.tar"), tmp_path / "results.tar"
    tester("smoke", "--version", "1", *packs, "--save", results, env=offline | machine_with(tmp_path))
    publisher("publish", "--version", "1", *packs, "--load", results, env=offline)
    assert [each["kind"] for each in publisher.manifest("1")["targets"][0]["evidence"]] == ["gpu"]
    assert not (tmp_path / "empty/toolchains").exists() and not (tester / "gpuship.lock").exists()

    builder.edit("src/bin/t", "cat", "cat -u")
    assert "out of date: the source changed" in builder("publish", "--version", "2", "--load", results, status=2).stderr
    assert "did not run on a GPU" in builder("publish", "--version", "2", status=1).stderr


def test_a_failure_from_another_machine_stops_the_release(tmp_path):
    project = scripted(tmp_path / "p", GPU, {"t": ("false", {"gpu": True})})
    project("smoke", status=1, env=machine_with(tmp_path))
    assert "NVIDIA H100" in project("release", status=1).stderr


@pytest.mark.parametrize("second_driver", ["580.65.06", "550.54.15"], ids=["another driver", "a twin"])
def test_a_pass_elsewhere_erases_no_failure_in_any_order(tmp_path, second_driver):
    builder = scripted(tmp_path / "builder", T4, {"t": (f"{ON_GPU} && nvidia-smi | grep -q sound", {"gpu": True})})
    builder("bundle", "--version", "1", "--save", tmp_path / "packs.tar")
    loaded = ("--version", "1", "--load", tmp_path / "packs.tar")
    machines = {"fails": ("550.54.15, 7.5", 1), "passes": (f"{second_driver}, 7.5, sound", 0)}
    for name, (row, status) in machines.items():
        env = machine_with(tmp_path / f"{name}-bin", f"Tesla T4, {row}")
        tester = with_only_the_config(builder, tmp_path / name)
        tester("smoke", *loaded, "--save", tmp_path / f"{name}.tar", env=env, status=status)
    for order in itertools.permutations(machines):
        results = [word for name in order for word in ("--load", tmp_path / f"{name}.tar")]
        said = with_only_the_config(builder, tmp_path / "-".join(order))("publish", *loaded, *results, status=1).stderr
        assert "Tesla T4, driver 550.54.15, linux on x86_64, glibc 2." in said and "a failure stands" in said


def test_a_failure_ends_when_it_passes_where_it_failed(tmp_path):
    test = (f"test -e {tmp_path}/mended", {"bare": False})
    builder = scripted(tmp_path / "builder", HEAD + SH, {"t": test})
    builder("bundle", "--version", "1", "--save", tmp_path / "packs.tar")
    builder("smoke", "--version", "1", "--save", tmp_path / "before.tar", status=1)
    (tmp_path / "mended").touch()
    builder("smoke", "--version", "1", "--save", tmp_path / "after.tar")
    loads = [word for name in ("packs", "after", "before") for word in ("--load", tmp_path / f"{name}.tar")]
    with_only_the_config(builder, tmp_path / "publisher")("publish", "--version", "1", *loads)


def test_passes_on_two_gpus_are_both_published(tmp_path):
    project = scripted(tmp_path / "p", GPU.replace("[H100]", "[T4, H100]"), {"t": (ON_GPU, {"gpu": True})})
    for row in ("Tesla T4, 550.54.15, 7.5", "NVIDIA H100, 580.65.06, 9.0"):
        project("smoke", "--version", "1", env=machine_with(tmp_path, row))
    assert "1 gpu" in project("release", "--version", "1").stdout
    evidence = project.manifest("1")["targets"][0]["evidence"]
    assert [(each["gpu"], each["driver"]) for each in evidence] == [
        ("NVIDIA H100", "580.65.06"),
        ("Tesla T4", "550.54.15"),
    ]
    assert all(each["glibc"] and each["cpu"] for each in evidence)


def test_with_the_default_source_the_second_machine_needs_only_the_config(tmp_path):
    test = {"run": ["bin/t", "{data.d}"], "data": {"d": "input/d.txt"}, "expect": "good"}
    builder = scripted(tmp_path / "builder", HEAD + SH, {"t": ('cat "$1"', test)}).write({"input/d.txt": "good"})
    builder("bundle", "--version", "1", "--save", tmp_path / "packs.tar")
    loading = with_only_the_config(builder, tmp_path / "loading").write({"smoke.log": "a stray file"})
    assert outcomes(loading.json("smoke", "--version", "1", "--load", tmp_path / "packs.tar")) == {"t": "native"}
    copying = with_only_the_config(builder, tmp_path / "copying")
    shutil.copytree(builder / "dist", copying / "dist")
    assert outcomes(copying.json("smoke", "--version", "1")) == {"t": "native"}

    loading.write({"bin/t": "another source"})
    assert "the source changed" in loading("smoke", "--version", "1", "--load", tmp_path / "packs.tar", status=2).stderr


@pytest.mark.parametrize("data", ["input/d.txt", "input"])
def test_deleted_data_is_not_replaced_by_its_old_copy(tmp_path, data):
    project = scripted(tmp_path, HEAD + SH, {"t": ("true", {"data": {"d": data}})}).write({"input/d.txt": "good"})
    project("smoke")
    shutil.rmtree(project / "input")
    assert "does not exist" in project("smoke", status=2).stderr
