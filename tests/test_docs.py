"""The manual's examples are valid, and its tables match the code."""

import json
import re

import jsonschema
import pytest
import yaml

from gpuship.cli.tasks import collection
from gpuship.compat.findings import FINDINGS
from gpuship.compat.tables import table
from gpuship.matrix.planner import make_plan
from gpuship.matrix.reference import json_schema, reference_tables
from kit.tools import ROOT

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
CONFIGS = [block for text in PAGES.values() for block in re.findall(r"(?s)```yaml\n(.*?)```", text)]
CONFIGS += [path.read_text() for path in (ROOT / "matrix.yaml", *sorted(ROOT.glob("examples/*/matrix.yaml")))]
AROUND_A_FRAGMENT = "name: app\nmatrix: {toolkit: cuda-12.8}\nparts: {app: {toolkit: cuda}}\n"


@pytest.mark.parametrize("config", CONFIGS, ids=range(len(CONFIGS)))
def test_a_config_plans_and_fits_the_schema(tmp_path, config):
    config = config if re.search(r"(?m)^name:", config) else AROUND_A_FRAGMENT + config
    (tmp_path / "matrix.yaml").write_text(config)
    assert make_plan(tmp_path / "matrix.yaml", version="1").targets
    jsonschema.validate(yaml.safe_load(config), json_schema())


def test_the_schema_refuses_an_unknown_key():
    with pytest.raises(jsonschema.ValidationError, match="cmake_target"):
        jsonschema.validate({"name": "a", "matrix": {}, "parts": {"a": {"cmake_target": "x"}}}, json_schema())


def test_the_tables_are_current():
    assert PAGES[ROOT / "docs/config.md"].endswith(reference_tables())
    findings = PAGES[ROOT / "docs/findings.md"]
    assert dict(re.findall(r"(?m)^\| `([\w-]+)` \| (.*) \|$", findings)) == FINDINGS
    assert all(f"`{preset}`" in findings for preset in table("machines")["presets"])
    assert all(f"`{task}" in PAGES[ROOT / "docs/commands.md"] for task in collection().task_names)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_and_json_are_sound(page):
    for link in re.findall(r"(?:\]\(|src=\")([^)\"#]+)", PAGES[page]):
        assert (page.parent / link).exists()
    assert all(json.loads(block) for block in re.findall(r"(?s)```json\n(.*?)```", PAGES[page]))


def test_the_llama_example_is_short():
    assert len((ROOT / "examples/llama-cpp/matrix.yaml").read_text().splitlines()) < 60
