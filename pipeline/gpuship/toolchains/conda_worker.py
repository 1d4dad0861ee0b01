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


async def solve(request: dict[str, Any]) -> dict[str, Any]:
    virtual = [_virtual_package(spec) for spec in request["virtual"]]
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


def _virtual_package(spec: str) -> rattler.GenericVirtualPackage:
    name, _, version = spec.partition("=")
    return rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))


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
    build = rattler.BuildString(pin["build"])
    digest = bytes.fromhex(pin["sha256"])
    package = rattler.PackageRecord(pin["name"], pin["version"], build, 0, pin["platform"], sha256=digest)
    return rattler.RepoDataRecord(package, file, f"{_CHANNEL.base_url}{pin['platform']}/{file}", _CHANNEL.base_url)


async def _answer(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "specs" in request:
        return await solve(request)
    return await install(request, folder / "progress")


def main(folder: Path) -> None:
    request = json.loads((folder / "request").read_bytes())
    try:
        reply = asyncio.run(_answer(request, folder))
    except Exception as error:  # rattler's exceptions share no base class
        reply = {"error": str(error).strip()}
    (folder / "reply").write_text(json.dumps(reply))
    os._exit(0)  # rattler's threads can crash Python's own exit


if __name__ == "__main__":
    main(Path(sys.argv[1]))
