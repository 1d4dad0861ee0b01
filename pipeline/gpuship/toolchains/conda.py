"""Solves and installs conda-forge packages with rattler."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import rattler

from gpuship import events
from gpuship.errors import DownloadError, ToolchainError
from gpuship.host.files import cache_home
from gpuship.toolchains.lock import Pin

_CHANNEL = rattler.Channel("conda-forge")
# Fixed rather than detected, so that a lock written here installs on any supported builder.
_VIRTUAL = {"linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}, "win": {"__win": "10"}}


def solve(specs: Sequence[str], platform: str) -> tuple[Pin, ...]:
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _VIRTUAL[platform.partition("-")[0]].items()
    ]
    gateway = rattler.Gateway(cache_dir=cache_home() / "repodata", client=_client())
    platforms = cast(Any, [platform, "noarch"])
    try:
        records = asyncio.run(rattler.solve([_CHANNEL], specs, gateway, platforms, virtual_packages=virtual))
    except Exception as error:  # rattler's exceptions share no base class
        raise ToolchainError(
            f"conda-forge cannot supply {', '.join(specs)} for {platform}:\n{str(error).strip()}",
            "Check the names and versions, and the network. `toolchains: system` uses PATH instead.",
        ) from error
    return tuple(sorted((_pin(record) for record in records), key=lambda pin: pin.name))


def install(pins: Sequence[Pin], platform: str, prefix: Path, label: str) -> None:
    try:
        with events.progress(f"Fetching {label}", len(pins), "packages") as advance:
            asyncio.run(
                rattler.install(
                    [_record(pin) for pin in pins],
                    prefix,
                    cache_dir=cache_home() / "packages",
                    platform=rattler.Subdir(cast(Any, platform)),
                    execute_link_scripts=False,
                    show_progress=False,
                    client=_client(),
                    reporter=_Reporter(advance),
                )
            )
    except Exception as error:
        raise DownloadError(
            f"Could not install {label} from conda-forge: {error}.",
            "Check the network and the free disk space. If a pinned package is gone, delete gpuship.lock.",
        ) from error


def _client() -> rattler.Client:
    return rattler.Client([rattler.networking.RetryMiddleware()])


def _pin(record: rattler.RepoDataRecord) -> Pin:
    name, version = record.name.normalized, str(record.version)
    extension = "conda" if record.file_name.endswith(".conda") else "tar.bz2"
    return Pin(name, version, str(record.build), record.subdir, extension, (record.sha256 or b"").hex())


def _record(pin: Pin) -> rattler.RepoDataRecord:
    file = f"{pin.name}-{pin.version}-{pin.build}.{pin.extension}"
    package = rattler.PackageRecord(
        pin.name, pin.version, rattler.BuildString(pin.build), 0, pin.platform, sha256=bytes.fromhex(pin.sha256)
    )
    return rattler.RepoDataRecord(package, file, f"{_CHANNEL.base_url}{pin.platform}/{file}", _CHANNEL.base_url)


class _Reporter(rattler.InstallerReporter):
    def __init__(self, advance: Callable[[int], None]) -> None:
        self._advance = advance

    def on_link_complete(self, index: int) -> None:
        self._advance(1)
