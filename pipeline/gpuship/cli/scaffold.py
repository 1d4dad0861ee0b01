"""Writes a new project's four files."""

import json
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from gpuship.host.machine import host_arch, host_os
from gpuship.matrix.survey import CUDA, survey

_TEMPLATES = Path(__file__).with_name("templates")
_FROM_VARIABLE = "${{ vars.GPUSHIP }}"


@dataclass(frozen=True)
class Scaffolded:
    written: tuple[str, ...]
    kept: tuple[str, ...]
    advice: tuple[str, ...]


def scaffold(config: Path) -> Scaffolded:
    import jinja2

    folder, requirement = config.absolute().parent, _requirement()
    project = survey(folder)
    template = jinja2.Template(_template("matrix.yaml"), trim_blocks=True, keep_trailing_newline=True)
    files = {
        config.name: template.render(project=project, cuda=CUDA, os=host_os(), arch=host_arch()),
        "tasks.py": _template("tasks.py"),
        "noxfile.py": _template("noxfile.py"),
        ".github/workflows/release.yml": workflow(requirement),
    }
    kept = tuple(name for name in files if (folder / name).exists() or (folder / name).is_symlink())
    for name in files.keys() - kept:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name].encode())
    advice = [
        "Next: `gpuship plan`, then `gpuship release --version 0.1.0`. Commit gpuship.lock; ignore build/ and dist/."
    ]
    if requirement == _FROM_VARIABLE:
        advice.append("On GitHub, set the variable GPUSHIP to what pip should install, such as git+https://…@COMMIT.")
    return Scaffolded(tuple(name for name in files if name not in kept), kept, tuple(advice))


def workflow(requirement: str) -> str:
    return _template("release.yml").replace("GPUSHIP_REQUIREMENT", json.dumps(requirement))


def _template(name: str) -> str:
    return (_TEMPLATES / f"{name}.in").read_text("utf-8")


def _requirement() -> str:
    """The commit that this gpuship came from, if a runner can reach it. A bare name could be a stranger's package."""
    try:
        origin = json.loads(metadata.distribution("gpuship").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if origin.get("url", "").startswith("https://") and "vcs_info" in origin:
        return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return _FROM_VARIABLE
