"""A GPU that cannot be asked is not "no GPU"."""

import pytest

import gpuship
from gpuship.host.native import native
from kit.releases import Releases, target
from kit.tools import script

WORKS = "echo 'NVIDIA A100-SXM4-40GB, 570.86.15, 8.0'"
MISMATCH = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Publishes a new version, and installs it on a machine with that nvidia-smi."""
    releases = Releases(tmp_path / "work", tmp_path / "store")
    versions = map(str, range(1, 9))
    monkeypatch.setattr(native, "NVIDIA_SMI_PATHS", (str(tmp_path / "nvidia-smi"),))
    monkeypatch.setattr(native, "NVIDIA_DEVICES", (str(tmp_path / "nvidiactl"),))
    monkeypatch.setattr(native, "vulkan_gpu_names", lambda has_library: [])
    monkeypatch.setattr(native, "has_nvidia_card", (tmp_path / "card").exists)

    def run(nvidia_smi, toolkit="cuda-12.8", **options):
        if nvidia_smi:
            script(tmp_path / "nvidia-smi", nvidia_smi)
        version = next(versions)
        targets = [target(packs=(releases.pack("app", f"cpu {version}"),))]
        if toolkit:
            targets.append(target(toolkit, "8.0", "550", packs=(releases.pack("app", f"gpu {version}"),)))
        releases.publish(releases.manifest(version, targets=tuple(targets)))
        return gpuship.install(tmp_path / "store/app", tmp_path / "app", **options)

    return run


@pytest.mark.parametrize(
    ("nvidia_smi", "words"),
    [(MISMATCH, "version mismatch"), ("kill -SEGV $$", "says nothing"), ("echo 'ERR!, ERR!, ERR!'", "ERR!")],
)
def test_an_update_keeps_the_gpu_build_and_says_why(install, nvidia_smi, words):
    install(WORKS)
    updated = install(nvidia_smi)
    assert (updated / "app").read_text() == "gpu 2" and words in updated.reason


def test_a_program_that_hangs_or_cannot_start_counts_as_failing(install, tmp_path, monkeypatch):
    install(WORKS)
    (tmp_path / "nvidia-smi").write_text("no program")
    assert "Exec format error" in install(None).reason
    (tmp_path / "nvidia-smi").chmod(0o644)
    assert "Permission denied" in install(None).reason
    monkeypatch.setattr("gpuship.host.nvidia._PATIENCE_SECONDS", 0.1)
    assert "no answer in 0.1 s). So the build stays cuda-12.8" in install("exec sleep 60").reason


def test_a_missing_program_is_no_proof_beside_a_driver_or_a_card(install, tmp_path):
    install(WORKS)
    (tmp_path / "nvidia-smi").rename(tmp_path / "nvidiactl")
    assert "not on PATH. So the build stays" in install(None).reason
    (tmp_path / "nvidiactl").unlink()
    (tmp_path / "card").touch()
    assert "So the build stays cuda-12.8. Install its driver" in install(None).reason
    (tmp_path / "card").unlink()
    assert install(None).reason == "No GPU: the CPU build."


@pytest.mark.parametrize("toolkit", ["cuda-12.6", None])
def test_a_version_without_that_build_changes_nothing(install, tmp_path, toolkit):
    install(WORKS)
    with pytest.raises(gpuship.GpushipError, match=r"version mismatch.*--machine"):
        install(MISMATCH, toolkit)
    assert (tmp_path / "app/app").read_text() == "gpu 1"
    assert (install(MISMATCH, toolkit, machine="gpu=none") / "app").read_text() == "cpu 3"


def test_a_first_install_falls_back_aloud_until_the_driver_is_mended(install):
    with pytest.raises(gpuship.GpushipError, match="version mismatch"):
        install(MISMATCH, require_gpu=True)
    first = install(MISMATCH)
    assert first.fell_back and "version mismatch" in first.reason and (first / "app").read_text() == "cpu 2"
    assert (install(WORKS) / "app").read_text() == "gpu 3"


def test_a_product_with_no_gpu_build_gives_no_advice_on_drivers(install):
    installed = install(MISMATCH, toolkit=None)
    assert not installed.fell_back and installed.reason == "app has no GPU build for this machine: the CPU build."
