"""What the first release offered, every later one offers too. Never regenerate the data: additions pass as it is."""

import json
from pathlib import Path

import pytest

from kit import surface

OFFERED = json.loads((Path(__file__).parent / "data/surface-0.1.json").read_text())


def lost(offered, found):
    """Each heading that is gone, and each name that is gone from under its heading."""
    missing = []
    for heading, names in offered.items():
        if heading in found:
            missing += [f"{heading}: {name}" for name in names if name not in found[heading]]
        else:
            missing.append(heading)
    return missing


@pytest.mark.parametrize("read", ["gpuship_flags", "invoke_flags", "config_keys", "python_names"])
def test_no_name_is_lost(read):
    assert lost(OFFERED[read], getattr(surface, read)()) == []


def test_no_json_key_or_installer_flag_is_lost(tmp_path):
    assert lost(OFFERED["json_keys"], surface.json_keys(tmp_path)) == []


@pytest.mark.xdist_group("docker")
def test_no_json_key_of_images_is_lost(tmp_path, docker_host):
    assert lost(OFFERED["image_keys"], surface.image_keys(tmp_path, docker_host)) == []


def test_an_addition_passes_and_a_removal_fails():
    offered = {"plan": ["--json", "--to VALUE"], "gc": []}
    assert lost(offered, {"plan": ["--json", "--to VALUE", "--new"], "gc": [], "new": []}) == []
    assert lost(offered, {"plan": ["--json", "--to"]}) == ["plan: --to VALUE", "gc"]
