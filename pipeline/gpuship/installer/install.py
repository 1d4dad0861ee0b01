"""Installs or updates a product in a folder."""

import errno
import os
from dataclasses import replace
from pathlib import Path

from gpuship.compat.machines import parse_machine
from gpuship.errors import ArchiveError, InputError, InstallError
from gpuship.host import machine as host
from gpuship.host.files import cache_home, locked, write_atomically
from gpuship.installer import folder as folders
from gpuship.installer.choice import choose
from gpuship.installer.origin import Origin
from gpuship.records import codec
from gpuship.records.installed import Installed
from gpuship.records.machine import Machine
from gpuship.records.target import pack_digests
from gpuship.records.text import check_segment, check_version


def install(
    source: str, into: Path, version: str | None, channel: str | None, spec: str, key: str | None, *, require_gpu: bool
) -> Installed:
    if version and channel:
        raise InputError("Both a version and a channel were given.", "Give one.")
    folder, origin = into.expanduser().resolve(), Origin(source)
    try:
        with locked(cache_home() / "locks" / codec.digest(os.path.normcase(folder)), f"another install into {folder}"):
            before = folders.read_receipt(folder)
            version = check_version(version or origin.version_on(check_segment("channel", channel or "latest")))
            return _install(origin, folder, before, version, spec, key, require_gpu=require_gpu)
    except ArchiveError as error:
        raise InstallError(error.message, "Nothing was changed. Tell its publisher.") from error
    except OSError as error:
        remedy = "Free some disk space." if error.errno == errno.ENOSPC else "Check the folder and its permissions."
        raise InstallError(f"Could not install into {folder}: {error}.", f"Nothing was changed. {remedy}") from error


def read_public_key(key: str) -> bytes:
    """A file, or the key itself."""
    return Path(key).read_bytes() if os.path.isfile(key) else key.encode()  # noqa: PTH113 (a long key is no path)


def _install(
    origin: Origin,
    folder: Path,
    before: folders.Receipt | None,
    version: str,
    spec: str,
    key: str | None,
    *,
    require_gpu: bool,
) -> Installed:
    machine, public_key = _machine(spec), None if key is None else read_public_key(key)
    request = codec.digest(
        [origin.address, version, _as_requested(machine), (public_key or b"").hex(), key is None, require_gpu]
    )
    is_whole = before is not None and folders.is_whole(folder, before)
    # A version never changes, so the same request needs no network. After a fallback the machine may have been mended.
    if before and is_whole and before.request == request and not before.fell_back:
        return _result(folder, before, changed=False)
    manifest = origin.manifest(version, public_key)
    if before and before.name != manifest.name:
        raise InputError(f"{folder} holds {before.name}, not {manifest.name}.", "Choose another folder.")
    choice = choose(
        manifest, machine, host.has_library if spec == "this" else lambda name: True, require_gpu=require_gpu
    )
    target, packs = choice.target, pack_digests(choice.target.packs)
    receipt = folders.Receipt(
        folders.FORMAT, manifest.name, version, target.id, packs, request, choice.reason, choice.fell_back
    )
    if before and is_whole and before.packs == packs:
        write_atomically(folder / folders.RECEIPT, codec.dumps(replace(receipt, files=before.files)))
        return _result(folder, receipt, changed=before.version != version)
    folders.replace_folder(folder, [origin.fetch(pack) for pack in target.packs], receipt, before)
    return _result(folder, receipt, changed=True)


def _machine(spec: str) -> Machine:
    if spec == "this":
        return host.this_machine()
    machine = parse_machine(spec)
    return replace(machine, os=machine.os or host.host_os(), arch=machine.arch or host.host_arch())


def _as_requested(machine: Machine) -> dict[str, object]:
    """Receipts keep a digest of this, so a change to its shape would send every installed folder to the network."""
    gpus = None
    if machine.gpus is not None:
        gpus = [{"capability": gpu.capability, "name": gpu.name} for gpu in machine.gpus]
    return {
        "os": machine.os,
        "arch": machine.arch,
        "gpus": gpus,
        "driver": machine.driver,
        "glibc": machine.glibc,
        "cpu": machine.cpu,
        "label": machine.label,
        "preset": machine.preset,
    }


def _result(folder: Path, receipt: folders.Receipt, *, changed: bool) -> Installed:
    return Installed(folder, receipt.name, receipt.version, receipt.target, receipt.reason, receipt.fell_back, changed)
