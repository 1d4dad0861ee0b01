"""Tests' input files. They are copied under dist/, so that they travel with the packs."""

import shutil
import urllib.parse
from pathlib import Path

from gpuship.errors import ConfigError
from gpuship.host.digests import file_digests
from gpuship.host.files import fresh_folder, locked, remove_tree
from gpuship.records import codec
from gpuship.records.settings import Workspace
from gpuship.records.smoke import DataFile, SmokeTest
from gpuship.records.target import Supports


def digest_of(test: SmokeTest, promise: Supports, workspace: Workspace) -> str:
    """Covers the test's definition, its data's content, and the promises that decide how it is run."""
    contents = [_digest(staged(data, workspace), workspace) for data in test.data.values() if data.path]
    return codec.digest([test, contents, promise.cpu, promise.jit, promise.provides])


def staged(data: DataFile, workspace: Workspace) -> Path:
    folder = workspace.dist / "data" / codec.digest(data)[:12]
    original = (workspace.root / data.path).resolve() if data.path else None
    copy = folder / (Path(data.path or urllib.parse.urlsplit(data.url or "").path).name.strip(".") or "data")
    with locked(workspace.build / "data" / f"{folder.name}.lock"):
        if original is None:
            if not copy.exists():
                from gpuship.host.download import cached_download

                _copy(cached_download(lambda: data.url or "", data.sha256 or "", copy.name), copy, workspace)
        elif original.exists():
            if not copy.exists() or _digest(original, workspace) != _digest(copy, workspace):
                _copy(original, copy, workspace)
        elif not copy.exists():
            raise ConfigError(
                f"The test data {original} does not exist.", "Paths in `data` start at the config's folder."
            )
    return copy


def _copy(original: Path, copy: Path, workspace: Workspace) -> None:
    partial = fresh_folder(copy.parent.with_suffix(".partial"))
    if original.is_dir():

        def ours(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if _is_ours(Path(folder, name), workspace)]

        shutil.copytree(original, partial / copy.name, ignore=ours)
    else:
        shutil.copy(original, partial / copy.name)
    remove_tree(copy.parent)
    partial.rename(copy.parent)


def _digest(path: Path, workspace: Workspace) -> str:
    memo = workspace.build / "data" / f"{codec.digest(path)[:12]}.json"
    if path.is_dir():
        return codec.digest(file_digests(path, memo, lambda each: _is_ours(each, workspace)))
    return codec.digest(list(file_digests(path.parent, memo, lambda each: each != path).values()))


def _is_ours(path: Path, workspace: Workspace) -> bool:
    return path in (workspace.build, workspace.dist) or path.name in (".git", "__pycache__")
