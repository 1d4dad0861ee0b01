"""Finds files on the Python package index, without running any of their code."""

import os
from collections.abc import Iterator
from pathlib import Path

import pypi_simple
import requests

from gpuship.errors import DownloadError, ToolchainError
from gpuship.host.download import cached_download
from gpuship.toolchains.lock import Pin

SOURCE = "source"


def resolve(name: str, version: str, platform: str) -> tuple[Pin, ...]:
    """`platform` is a wheel's platform tag, or SOURCE for the source package."""
    for file in _files(name, version):
        if platform == SOURCE and file.package_type == "sdist":
            extension = "zip" if file.filename.endswith(".zip") else "tar.gz"
            return (Pin(name, version, "", platform, extension, file.digests["sha256"]),)
        if file.filename.endswith(f"-{platform}.whl"):
            build = "-".join(file.filename.split("-")[2:-1])
            return (Pin(name, version, build, platform, "whl", file.digests["sha256"]),)
    raise ToolchainError(f"The package index has no {platform} file of {name} {version}.", "Check the version.")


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


def _files(name: str, version: str) -> Iterator[pypi_simple.DistributionPackage]:
    try:
        with pypi_simple.PyPISimple(os.environ.get("PIP_INDEX_URL", pypi_simple.PYPI_SIMPLE_ENDPOINT)) as index:
            page = index.get_project_page(name, timeout=120)
    except pypi_simple.NoSuchProjectError as error:
        raise ToolchainError(f"The package index has no project {name}.", "Check its name.") from error
    except requests.RequestException as error:
        raise DownloadError(f"Could not look up {name}: {error}.", "Check the network and PIP_INDEX_URL.") from error
    return (file for file in page.packages if file.version == version and "sha256" in file.digests)
