"""Fetches and unpacks a source that is an archive, from its URL or from the Python package index."""

from collections.abc import Mapping
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.host.digests import Entry, scan
from gpuship.host.files import fresh_folder, locked, read_record, remove_tree, write_atomically
from gpuship.host.web_address import path_in
from gpuship.records import codec
from gpuship.records.plan import Source
from gpuship.toolchains.lock import Lock


def download_source(source: Source, folder: Path, lock: Lock) -> dict[str, Entry]:
    """Gives the files of `folder`. One that is not as it was unpacked is unpacked again."""
    record = folder.with_suffix(".unpacked")
    memo = folder.with_suffix(".json")
    with locked(folder.with_suffix(".lock")):
        entries = scan(folder, memo, _is_gits)
        if read_record(str, record) != _digest(entries):
            _unpack(source, folder, lock)
            entries = scan(folder, memo, _is_gits)
            write_atomically(record, codec.dumps(_digest(entries)))
    return entries


def _unpack(source: Source, folder: Path, lock: Lock) -> None:
    partial = folder.with_suffix(".partial")
    unpack(_archive(source, lock), fresh_folder(partial))
    remove_tree(folder)
    _without_top_folder(partial).rename(folder)
    remove_tree(partial)


def _is_gits(path: Path) -> bool:
    """Some archives hold a repository, which git rewrites as it reads."""
    return path.name == ".git"


def _digest(entries: Mapping[str, Entry]) -> str:
    return codec.digest({name: (entry.digest, entry.status.st_mode) for name, entry in entries.items()})


def _archive(source: Source, lock: Lock) -> Path:
    from gpuship.host.download import cached_download
    from gpuship.toolchains import pypi

    if source.pypi is not None:
        return pypi.source_package(source.pypi, lock)
    url = source.url or ""
    name = Path(path_in(url)).name or "source"
    return cached_download(lambda: url, source.sha256 or "", name)


def _without_top_folder(unpacked: Path) -> Path:
    entries = list(unpacked.iterdir())
    if len(entries) == 1 and entries[0].is_dir():
        return entries[0]
    return unpacked
