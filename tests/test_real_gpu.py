"""On a real NVIDIA GPU: pytest -m gpu. GPUSHIP_GPU_CASES names a folder from kit.gpu_cases, for use offline."""

import ctypes
import json
import os
import re
import struct
from pathlib import Path

import pytest

from gpuship.archives.unpack import unpack
from gpuship.binaries.read import read_binary
from gpuship.host.nvidia import nvidia_gpus
from kit.gpu_cases import LINUX, bundled
from kit.project import gpuship
from kit.scripted import outcomes
from kit.tools import run

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = Path(os.environ.get("GPUSHIP_GPU_CASES") or tmp_path_factory.mktemp("cases")).resolve()
    return lambda name: bundled(folder, name)


def gpu_evidence(document):
    return [each for target in document["targets"] for each in target["evidence"] if each["needs_gpu"]]


def test_both_cuda_targets_agree_with_the_cpu_and_beat_it(case):
    evidence = gpu_evidence(case("sound").json("smoke", *LINUX))
    gpu = nvidia_gpus()[0]
    driver = gpu.driver
    assert [(each["kind"], each["passed"], each["gpu"], each["driver"]) for each in evidence] == [
        ("gpu", True, gpu.name, driver)
    ] * 4
    assert all(each["bare"] for each in evidence), evidence
    print("glibc:", [(each["glibc"], each["notes"]) for each in evidence])
    print("speedups:", [each["speedup"] for each in evidence if each["speedup"]])


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("no-runtime", "as fast as the CPU|machine's own"),
        ("ptx-only", "CUDA error 223"),
        ("wrong-kernel", "disagrees with the CPU"),
    ],
)
def test_smoke_alone_stops_a_broken_release(case, name, why):
    evidence = gpu_evidence(case(name).json("smoke", *LINUX, status=1))
    reasons = [each["reason"] for each in evidence if each["test"] == "searches on the GPU" and not each["passed"]]
    print(*reasons, sep="\n")
    assert [bool(re.search(why, reason)) for reason in reasons] == [True, True]


def test_a_control_run_has_no_devices_even_if_it_clears_the_variable_that_hides_them(case):
    assert outcomes(case("unhides").json("smoke", "--version", "1")) == {"t": "gpu"}


def test_the_installer_chooses_for_this_gpu(case, tmp_path):
    project = case("sound")
    project("publish", "--target", "linux-x86_64-*", "--version", "1", "--partial", "--to", tmp_path / "store")
    project("promote", "1", "--to", tmp_path / "store")
    said = gpuship("install", "--from", tmp_path / "store/nearest", "--into", tmp_path / "app", "--require-gpu").stdout
    print(said)
    assert nvidia_gpus()[0].name in said
    assert "using GPU" in run(tmp_path / "app/bin/nearest", "--check-gpu", "--require-gpu").stdout


def test_the_rust_program_runs_on_vulkan(case):
    (evidence,) = gpu_evidence(case("rust").json("smoke", "--version", "1", "--target", "linux-*"))
    assert (evidence["kind"], evidence["passed"], evidence["bare"]) == ("gpu", True, True), evidence
    print(evidence)


@pytest.mark.parametrize("toolkit", ["12.8", "13.0"])
def test_the_windows_dlls_kernel_gives_the_cpus_result(case, tmp_path, toolkit):
    dist = case("sound") / "dist"
    for part in ("base-linux-x86_64", f"cuda-windows-x86_64-cuda-{toolkit}"):
        for pack in json.loads((dist / f"parts/{part}.json").read_text())["packs"]:
            unpack(dist / pack["path"], tmp_path)
    dll, rows, queries, dim = tmp_path / "bin/nearest-cuda.dll", 4099, 67, 384
    ((start, size),) = read_binary(dll).fatbins
    base, inputs = ctypes.CDLL(tmp_path / "lib/libnearest.so"), []
    for seed, count in enumerate((rows, queries), 1):
        inputs.append(ctypes.create_string_buffer(count * dim * 2))
        base.nearest_fill(inputs[-1], ctypes.c_size_t(count * dim), seed)

    keys = launch_gemm(dll.read_bytes()[start : start + size], inputs, rows, queries, dim)
    row_sum = sum(~key & 0xFFFFFFFF for key in keys)
    score_sum = sum(struct.unpack("<f", struct.pack("<I", key >> 32 & 0x7FFFFFFF))[0] for key in keys)
    assert f"row sum {row_sum}, score sum {score_sum:.0f}" in run(tmp_path / "bin/nearest", "bench", "--cpu").stdout


def launch_gemm(fatbin, inputs, rows, queries, dim):
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        assert getattr(driver, name)(*arguments) == 0, name

    def made(name, *arguments):
        handle = ctypes.c_void_p()
        call(name, ctypes.byref(handle), *arguments)
        return handle

    def upload(data):
        address = made("cuMemAlloc_v2", ctypes.c_size_t(len(data)))
        call("cuMemcpyHtoD_v2", address, data, ctypes.c_size_t(len(data)))
        return address

    call("cuInit", 0)
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
    kernel = made("cuModuleGetFunction", made("cuModuleLoadData", fatbin), b"nearest_gemm")
    keys = ctypes.create_string_buffer(queries * 8)
    problem = ctypes.create_string_buffer(
        struct.pack("<QQiii4x", *(upload(each).value for each in inputs), rows, queries, dim)
    )
    best = upload(keys)
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(problem), ctypes.addressof(best))
    call("cuLaunchKernel", kernel, -(-rows // 64), -(-queries // 64), 1, 16, 16, 1, 0, None, arguments, None)
    call("cuMemcpyDtoH_v2", keys, best, ctypes.c_size_t(len(keys)))
    return struct.unpack(f"<{queries}Q", keys)
