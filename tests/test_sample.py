"""The sample's real release: what is in it, and that it runs."""

import re
import shutil
import sys

import pytest

from gpuship.compat.tables import numbers
from kit.project import unpack_plainly
from kit.tools import ROOT, TOOLBOX, cuobjdump, linux_tool, llvm_tool, qemu, run, sysroot

VERSION = "1.10"
CUDA = [f"{os}-x86_64-cuda-{version}" for os in ("linux", "windows") for version in ("12.8", "13.0")]
TARGETS = ["linux-x86_64-cpu", "linux-aarch64-cpu", "linux-aarch64-cuda-13.0", "windows-x86_64-cpu", *CUDA]


@pytest.fixture
def targets(released_sample):
    return {target["id"]: target for target in released_sample.manifest(VERSION, "nearest")["targets"]}


@pytest.fixture
def unpacked(released_sample, targets, tmp_path):
    return lambda id: unpack_plainly(released_sample / "dist/store/nearest", targets[id], tmp_path / id)


def test_it_holds_every_target_with_honest_evidence(targets, wine):
    assert sorted(targets) == sorted(TARGETS)
    for id, target in targets.items():
        plain = {each["kind"] for each in target["evidence"] if not each["needs_gpu"] and not each["room"]}
        assert plain == {"native" if id.startswith("linux-x86_64") else "emulated"}
        assert all(each["passed"] == (each["kind"] != "not-run") for each in target["evidence"])
        loaded = [each for each in target["evidence"] if each["room"] == "library check"]
        assert loaded and all(each["passed"] for each in loaded)
    assert targets["windows-x86_64-cuda-12.8"]["compilers"] == {"base": "mingw", "cuda": "clang", "search": "mingw"}
    assert targets["linux-x86_64-cuda-13.0"]["toolchains"]["nvcc"].startswith("13.0.")


def test_every_test_ran_in_a_bare_room_and_the_lock_is_as_it_was(released_sample, targets, room):
    ran = [(id, each) for id, target in targets.items() for each in target["evidence"] if each["passed"]]
    assert all(each["bare"] for _, each in ran)
    assert {each["glibc"] for id, each in ran if id.startswith("linux")} == {"2.28"}
    assert (released_sample / "gpuship.lock").read_bytes() == (ROOT / "gpuship.lock").read_bytes()


@pytest.mark.parametrize("id", TARGETS)
def test_each_target_runs_after_plain_unpacking(unpacked, request, id):
    program = unpacked(id) / "bin/nearest"
    if id.startswith("windows"):
        said = request.getfixturevalue("wine").launch(program.with_suffix(".exe"), "--version").output
    else:
        is_arm = "aarch64" in id
        emulator = [qemu("aarch64"), "-L", sysroot("aarch64")] if is_arm else []
        said = run(*emulator, program, "--version", env={}).stdout
    assert said.strip() == f"nearest {VERSION}"


@pytest.mark.parametrize("id", [id for id in TARGETS if id.startswith("linux")])
def test_no_file_needs_a_glibc_above_the_promise_or_looks_outside(unpacked, id):
    folder = unpacked(id)
    said = run(linux_tool("readelf"), "-dVW", *folder.glob("bin/*"), *folder.glob("lib/*")).stdout
    assert max(map(numbers, re.findall(r"Name: GLIBC_([\d.]+)", said))) <= (2, 28)
    assert all(entry.startswith("$ORIGIN") for path in re.findall(r"path: \[(.*)\]", said) for entry in path.split(":"))


@pytest.mark.parametrize("id", CUDA)
def test_cuobjdump_shows_sass_for_every_promised_gpu(unpacked, targets, tmp_path, id):
    (backend,) = unpacked(id).glob("bin/*nearest-cuda.*")
    if backend.suffix == ".dll":
        name = re.search(r"\.nv_fatb\w*", run(llvm_tool("llvm-objdump"), "-h", backend).stdout)[0]
        run(llvm_tool("llvm-objcopy"), f"--dump-section={name}={tmp_path}/code.fatbin", backend, tmp_path / "copy")
        backend = tmp_path / "code.fatbin"
    listed = set(re.findall(r"sm_(\d+)", run(cuobjdump(), "--list-elf", backend).stdout))
    assert listed == {gpu.replace(".", "") for gpu in targets[id]["supports"]["gpus"]}


def test_nvidias_files_are_apart_untouched_and_licensed(unpacked, targets):
    (vendor,) = (pack for pack in targets[CUDA[0]]["packs"] if pack["kind"] == "vendor")
    folder, original = unpacked(CUDA[0]), TOOLBOX.conda(["cuda-version=12.8", "cuda-cudart"]).path
    assert vendor["needed_by"] == ["cuda"]
    assert (folder / "lib/libcudart.so.12").read_bytes() == (original / "lib/libcudart.so.12").read_bytes()
    assert {path.name for path in folder.glob("licenses/*")} == {"cudart", "libgcc", "libgomp", "libstdc++"}


@pytest.mark.parametrize(("toolkit", "number"), [("12.8", 35), ("13.0", 801)])
@pytest.mark.parametrize(("program", "flags"), [("nearest.exe", ["--check-gpu"]), ("search.exe", [])])
def test_windows_loads_the_real_backend_and_explains(unpacked, wine, toolkit, number, program, flags):
    programs = unpacked(f"windows-x86_64-cuda-{toolkit}") / "bin"
    lenient, strict = (wine.launch(programs / program, *flags, *more) for more in ([], ["--require-gpu"]))
    cause = f"there is no NVIDIA driver, or it is too old (CUDA error {number}). Install or update the NVIDIA driver."
    assert (lenient.status, strict.status) == (0, 1)
    assert cause in lenient.output and "using CPU" in lenient.output and cause in strict.output
    (programs / "nearest-cuda.dll").unlink()
    assert re.search("(?s)no GPU backend was found.*using CPU", wine.launch(programs / program, *flags).output)


def test_the_sample_profiles(unpacked):
    result = run(unpacked("linux-x86_64-cpu") / "bin/nearest", "bench", env={"PROFILE": "1"})
    assert "profile: search" in result.stderr


def test_a_second_run_repeats_nothing(released_sample):
    assert released_sample.stages("release", "--version", VERSION) == {}


def test_the_gpu_channel_says_which_machine_is_needed(released_sample):
    said = released_sample("promote", VERSION, "--channel", "stable", status=1).stderr
    assert "windows on x86_64 with driver 580 or newer and an NVIDIA GPU of 7.5 (T4)" in said


def test_the_same_release_goes_to_minio_and_runs(released_sample, bucket, minio, tmp_path):
    released_sample("release", "--version", VERSION, "--to", f"s3://{bucket}/a/b")
    for item in minio.list_objects_v2(Bucket=bucket)["Contents"]:
        (tmp_path / item["Key"]).parent.mkdir(parents=True, exist_ok=True)
        minio.download_file(bucket, item["Key"], str(tmp_path / item["Key"]))
    product = tmp_path / "a/b/nearest"
    run(sys.executable, "-I", "-S", product / "install.pyz", "--from", product, "--into", tmp_path / "app")
    assert "result: first" in run(tmp_path / "app/bin/nearest", "bench").stdout


def test_nox_has_a_session_for_each_target(released_sample):
    (released_sample / "noxfile.py").write_text("import gpuship\ngpuship.nox_sessions()\n")
    nox = [sys.executable, "-m", "nox"]
    assert sorted(re.findall(r"smoke\((.*)\)", run(*nox, "--list", cwd=released_sample.folder).stdout)) == sorted(
        TARGETS
    )
    said = run(*nox, "-s", "smoke", "-t", "aarch64", "--", "--version", VERSION, cwd=released_sample.folder).stdout
    assert "linux-aarch64-cpu" in said and "3 emulated" in said


def test_another_folder_core_count_and_cache_give_the_same_packs(released_sample, targets, tmp_path):
    other = type(released_sample).at(tmp_path / "an other" / "plāce")
    shutil.copytree(
        released_sample.folder, other.folder, ignore=shutil.ignore_patterns("build", "dist"), copy_function=shutil.copy
    )
    again = other.json("bundle", "--version", VERSION, "--jobs", "3", env={"CCACHE_DIR": str(tmp_path / "empty")})
    assert {each["id"]: each["packs"] for each in again["targets"]} == {
        id: each["packs"] for id, each in targets.items()
    }
