"""Finds files on the Python package index, without running any of their code."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

import pypi_simple
import requests
from packaging.utils import parse_wheel_filename

from gpuship.errors import DownloadError, ToolchainError
from gpuship.host.download import cached_download
from gpuship.records.text import without_credentials
from gpuship.toolchains.lock import Lock, Pin

_SOURCE = "source"  # stands in the lock where a wheel has its platform


def source_package(pinned: str, lock: Lock) -> Path:
    """The archive of NAME==VERSION."""
    return fetch(source_pin(pinned, lock))


def source_pin(pinned: str, lock: Lock) -> Pin:
    (pin,) = lock.pins(f"{_SOURCE}: {pinned}", lambda: _resolve_source(pinned))
    return pin


def resolve_wheel(name: str, version: str, platform: str) -> tuple[Pin, ...]:
    """`platform` is a tag, or a glob of tags."""
    for file in _files(name, version):
        if file.package_type != "wheel":
            continue
        *_, tags = parse_wheel_filename(file.filename)
        for tag in sorted(tags, key=str):
            if fnmatchcase(tag.platform, platform):
                return (Pin(name, version, f"{tag.interpreter}-{tag.abi}", platform, "whl", file.digests["sha256"]),)
    raise _no_such_file(name, version, platform)


def fetch(pin: Pin) -> Path:
    def url() -> str:
        for file in _files(pin.name, pin.version):
            if file.digests.get("sha256") == pin.sha256:
                return file.url
        raise DownloadError(
            f"The package index no longer has the {pin.name} {pin.version} that gpuship.lock pins.",
            "Find out why it changed, then delete its entry from the lock.",
        )

    return cached_download(url, pin.sha256, f"{pin.name}-{pin.version}.{pin.extension}")


def _resolve_source(pinned: str) -> tuple[Pin, ...]:
    # Not packaging's Requirement, which refuses the versions that the index has from before PEP 440.
    name, _, version = pinned.partition("==")
    for file in _files(name, version):
        if file.package_type == "sdist":
            extension = "zip" if file.filename.endswith(".zip") else "tar.gz"
            return (Pin(name, version, "", _SOURCE, extension, file.digests["sha256"]),)
    raise _no_such_file(name, version, _SOURCE)


def _no_such_file(name: str, version: str, platform: str) -> ToolchainError:
    return ToolchainError(f"The package index has no {platform} file of {name} {version}.", "Check the version.")


def _files(name: str, version: str) -> list[pypi_simple.DistributionPackage]:
    try:
        with pypi_simple.PyPISimple(os.environ.get("PIP_INDEX_URL", pypi_simple.PYPI_SIMPLE_ENDPOINT)) as index:
            page = index.get_project_page(name, timeout=120)
    except pypi_simple.NoSuchProjectError as error:
        raise ToolchainError(f"The package index has no project {name}.", "Check its name.") from error
    except requests.RequestException as error:
        cause = without_credentials(str(error))
        raise DownloadError(f"Could not look up {name}: {cause}.", "Check the network and PIP_INDEX_URL.") from None
    return [file for file in page.packages if file.version == version and "sha256" in file.digests]
