"""What earlier releases wrote must open in every later one. Never regenerate these files: add one for a new format."""

import base64
import json
from pathlib import Path

import pytest

import gpuship
from gpuship.errors import ReleaseError, StoreError
from gpuship.publish import channels
from gpuship.publish.gc import collect
from gpuship.publish.verify import verify
from gpuship.records import codec
from gpuship.records.machine import Os
from gpuship.records.manifest import parse_manifest
from kit.releases import Releases


@pytest.fixture
def old(tmp_path):
    for name, content in json.loads((Path(__file__).parent / "data/format-1.json").read_text()).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else base64.b64decode(content["base64"])
        )
    return Releases(tmp_path / "work", tmp_path / "store")


def test_a_format_1_store_opens_whole(old, tmp_path):
    result = verify(old.product, None, (tmp_path / "pub").read_bytes())
    assert (result.versions, result.packs, result.findings) == (("1.0", "1.1"), 5, ())
    assert channels.promote(old.product, "1.1", "stable", ["run", "gpu"]).previous == "1.0"
    assert collect(old.product, 1, dry_run=False).files == ()
    with pytest.raises(StoreError, match="removed"):
        old.publish("0.9")
    old.publish("2.0")
    assert channels.rollback(old.product, "latest").version == "1.1"


@pytest.mark.parametrize(
    ("machine", "file", "content"), [("colab-t4", "bin/backend", "cuda"), ("os=windows,gpu=none", "bin/app.exe", "1.1")]
)
def test_a_format_1_folder_updates(old, tmp_path, machine, file, content):
    installed = gpuship.install(tmp_path / "store/app", tmp_path / "installed", machine=machine, key=tmp_path / "pub")
    assert (installed.version, (installed / file).read_text()) == ("1.1", content)


def test_readers_ignore_unknown_keys(old, tmp_path):
    path = tmp_path / "store/app/1.1/manifest.json"
    path.write_text(
        path.read_text().replace('"id":', '"later": [{}], "id":').replace('"path":', '"mirror": 1, "path":')
    )
    assert gpuship.install(tmp_path / "store/app", tmp_path / "new", machine="gpu=none").version == "1.1"


def test_a_target_of_a_later_gpuship_is_read_and_passed_over(old, tmp_path):
    path = tmp_path / "store/app/1.1/manifest.json"
    document = json.loads(path.read_text())
    known = document["targets"][0]
    later = known | {
        "id": "haiku-riscv64-rocm-7",
        "os": "haiku",
        "arch": "riscv64",
        "toolkit": "rocm-7",
        "compilers": {"app": "hipcc"},
        "packs": [pack | {"kind": "firmware"} for pack in known["packs"]],
        "evidence": [{"test": "runs", "kind": "remote", "passed": True, "packs": []}],
        "gpu_code": {"groups": [[{"kind": "hsaco", "arch": "gfx942", "compression": "brotli"}]]},
    }
    document["targets"].insert(0, later)
    path.write_text(json.dumps(document))

    first, second, *_ = parse_manifest(path.read_bytes(), "the manifest").targets
    assert (first.os, first.packs[0].kind, first.evidence[0].kind) == ("haiku", "firmware", "remote")
    assert second.os is Os(known["os"])
    assert codec.to_json(first)["packs"] == later["packs"]
    installed = gpuship.install(tmp_path / "store/app", tmp_path / "new", machine="os=linux,arch=x86_64,gpu=none")
    assert installed.target == "linux-x86_64-cpu"


def test_a_toolkit_of_a_later_release_cannot_be_judged_fit(old, tmp_path):
    path = tmp_path / "store/app/1.1/manifest.json"
    path.write_text(path.read_text().replace('"toolkit": "cuda-12.8"', '"toolkit": "later-1.0"'))
    with pytest.raises(ReleaseError, match="does not know later"):
        channels.promote(old.product, "1.1", "stable", ["gpu"])
