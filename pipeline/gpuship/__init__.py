"""Build, prove, smoke-test and publish native GPU software. Only the names in `__all__` are public."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.errors import GpushipError
from gpuship.records.installed import Installed
from gpuship.version import __version__

if TYPE_CHECKING:
    from invoke.collection import Collection


__all__ = ["GpushipError", "Installed", "__version__", "install", "invoke_tasks", "nox_sessions"]


def install(
    source: str | os.PathLike[str],
    into: str | os.PathLike[str],
    *,
    version: str | None = None,
    channel: str | None = None,
    machine: str = "this",
    require_gpu: bool = False,
    key: str | os.PathLike[str] | None = None,
) -> Installed:
    """Installs the best build of `source` (STORE/NAME, a URL or a folder) for this machine, or updates it.

    Takes the channel `latest` unless told otherwise. Several processes may call it at once. With `version`, a call
    that finds it installed needs no network. Warns where a GPU goes unused or a file of the user's is renamed, and
    raises GpushipError on any failure.
    """
    from gpuship import events
    from gpuship.installer.install import install as run

    if key is not None:
        key = os.fspath(key)
    with events.collecting_warnings() as said:
        installed = run(os.fspath(source), Path(into), version, channel, machine, key, require_gpu=require_gpu)
    for text in said:
        warnings.warn(f"{installed.name}: {text}", RuntimeWarning, stacklevel=2)
    if installed.fell_back:
        warnings.warn(f"{installed.name}: {installed.reason}", RuntimeWarning, stacklevel=2)
    return installed


def invoke_tasks() -> "Collection":
    """For tasks.py: `ns = gpuship.invoke_tasks()`."""
    from gpuship.cli.tasks import collection

    return collection()


def nox_sessions(config: str | os.PathLike[str] = "matrix.yaml") -> None:
    """For noxfile.py: defines `smoke`, with one session for each target."""
    from gpuship.cli.sessions import define_sessions

    define_sessions(Path(config))
