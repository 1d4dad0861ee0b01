"""Answers one request of conda.py's with rattler: conda_worker.py FOLDER"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import rattler
from rattler.networking import RetryMiddleware

_CHANNEL = rattler.Channel("conda-forge")
# Fixed rather than detected, so that a lock written here installs on any supported builder.
_VIRTUAL = {"linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}, "win": {"__win": "10"}}


async def solve(request: dict[str, Any]) -> dict[str, Any]:
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in _VIRTUAL[request["platform"].partition("-")[0]].items()
    ]
    gateway = rattler.Gateway(Path(request["cache"], "repodata"), client=rattler.Client([RetryMiddleware()]))
    platforms: list[Any] = [request["platform"], "noarch"]
    records = await rattler.solve([_CHANNEL], request["specs"], gateway, platforms, virtual_packages=virtual)
    return {"pins": sorted(map(_pin, records), key=lambda pin: pin["name"])}


async def install(request: dict[str, Any], progress: Path) -> dict[str, Any]:
    class Reporter(rattler.InstallerReporter):
        def on_link_complete(self, index: int) -> None:
            with progress.open("ab") as file:
                file.write(b".")

    await rattler.install(
        [_record(pin) for pin in request["pins"]],
        request["prefix"],
        cache_dir=Path(request["cache"], "packages"),
        platform=rattler.Subdir(request["platform"]),
        execute_link_scripts=False,
        show_progress=False,
        client=rattler.Client([RetryMiddleware()]),
        reporter=Reporter(),  # type: ignore[abstract]  # the other events do nothing
    )
    return {}


def _pin(record: rattler.RepoDataRecord) -> dict[str, str]:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "platform": record.subdir,
        "extension": "conda" if record.file_name.endswith(".conda") else "tar.bz2",
        "sha256": (record.sha256 or b"").hex(),
    }


def _record(pin: dict[str, str]) -> rattler.RepoDataRecord:
    file = "{name}-{version}-{build}.{extension}".format(**pin)
    build, digest = rattler.BuildString(pin["build"]), bytes.fromhex(pin["sha256"])
    package = rattler.PackageRecord(pin["name"], pin["version"], build, 0, pin["platform"], sha256=digest)
    return rattler.RepoDataRecord(package, file, f"{_CHANNEL.base_url}{pin['platform']}/{file}", _CHANNEL.base_url)


def main(folder: Path) -> None:
    request = json.loads((folder / "request").read_bytes())
    try:
        reply = asyncio.run(solve(request) if "specs" in request else install(request, folder / "progress"))
    except Exception as error:  # rattler's exceptions share no base class
        reply = {"error": str(error).strip()}
    (folder / "reply").write_text(json.dumps(reply))
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
