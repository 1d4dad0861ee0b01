"""Fetches and unpacks a source that is an archive, from its URL or from the Python package index."""

import urllib.parse
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.host.files import fresh_folder, locked, remove_tree
from gpuship.records.plan import Source
from gpuship.toolchains.lock import Lock


def download_source(source: Source, folder: Path, lock: Lock) -> Path:
    """The folder appears whole or not at all, so one that is there is not fetched again."""
    with locked(folder.with_suffix(".lock")):
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            unpack(_archive(source, lock), fresh_folder(partial))
            _without_top_folder(partial).rename(folder)
            remove_tree(partial)
    return folder


def _archive(source: Source, lock: Lock) -> Path:
    from gpuship.host.download import cached_download
    from gpuship.toolchains import pypi

    if source.pypi is not None:
        return pypi.source_package(source.pypi, lock)
    url = source.url or ""
    name = Path(urllib.parse.urlsplit(url).path).name or "source"
    return cached_download(lambda: url, source.sha256 or "", name)


def _without_top_folder(unpacked: Path) -> Path:
    entries = list(unpacked.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        return entries[0]
    return unpacked
