"""Installs or updates a product in a folder."""

import errno
import os
from dataclasses import dataclass, replace
from pathlib import Path

from gpuship.compat.machines import parse_machine
from gpuship.errors import ArchiveError, InputError, InstallError
from gpuship.host import machine as host
from gpuship.host.files import cache_home, locked, write_atomically
from gpuship.installer.choice import choose
from gpuship.installer.folder import FORMAT, RECEIPT, Receipt, is_whole, read_receipt, replace_folder
from gpuship.installer.origin import Origin
from gpuship.records import codec
from gpuship.records.installed import Installed
from gpuship.records.machine import Machine
from gpuship.records.target import pack_digests
from gpuship.records.text import check_segment, check_version

_THIS_MACHINE = "this"


@dataclass(frozen=True)
class _Request:
    """All that the choice of a target depends on."""

    origin: Origin
    version: str
    machine: Machine
    is_this_machine: bool
    public_key: bytes | None
    require_gpu: bool

    @property
    def digest(self) -> str:
        """Receipts keep it, so a change to its form would send every installed folder back to the network."""
        key = (self.public_key or b"").hex()
        is_unsigned = self.public_key is None
        machine = _machine_in_digest(self.machine)
        return codec.digest([self.origin.address, self.version, machine, key, is_unsigned, self.require_gpu])

    def has_library(self, name: str) -> bool:
        """Another machine cannot be asked, and is trusted to have it."""
        return not self.is_this_machine or host.has_library(name)


def install(
    source: str, into: Path, version: str | None, channel: str | None, spec: str, key: str | None, *, require_gpu: bool
) -> Installed:
    if version and channel:
        raise InputError("Both a version and a channel were given.", "Give one.")
    folder = into.expanduser().resolve()
    origin = Origin(source)
    lock = cache_home() / "locks" / codec.digest(os.path.normcase(folder))
    try:
        with locked(lock, f"another install into {folder}"):
            before = read_receipt(folder)
            if not version:
                version = origin.version_on(check_segment("channel", channel or "latest"))
            request = _Request(
                origin=origin,
                version=check_version(version),
                machine=_machine(spec),
                is_this_machine=spec == _THIS_MACHINE,
                public_key=None if key is None else read_public_key(key),
                require_gpu=require_gpu,
            )
            return _install(request, folder, before)
    except ArchiveError as error:
        raise InstallError(error.message, "Nothing was changed. Tell its publisher.") from error
    except OSError as error:
        remedy = "Check the folder and its permissions."
        if error.errno == errno.ENOSPC:
            remedy = "Free some disk space."
        raise InstallError(f"Could not install into {folder}: {error}.", f"Nothing was changed. {remedy}") from error


def read_public_key(key: str) -> bytes:
    """A file, or the key itself."""
    if os.path.isfile(key):  # noqa: PTH113 (a long key is no path)
        return Path(key).read_bytes()
    return key.encode()


def _install(request: _Request, folder: Path, before: Receipt | None) -> Installed:
    intact = None
    if before and is_whole(folder, before):
        intact = before
    # A version never changes, so the same request needs no network. After a fallback the machine may have been mended.
    if intact and intact.request == request.digest and not intact.fell_back:
        return _result(folder, intact, changed=False)

    manifest = request.origin.manifest(request.version, request.public_key)
    if before and before.name != manifest.name:
        raise InputError(f"{folder} holds {before.name}, not {manifest.name}.", "Choose another folder.")
    choice = choose(manifest, request.machine, request.has_library, require_gpu=request.require_gpu)
    receipt = Receipt(
        format=FORMAT,
        name=manifest.name,
        version=request.version,
        target=choice.target.id,
        packs=pack_digests(choice.target.packs),
        request=request.digest,
        reason=choice.reason,
        fell_back=choice.fell_back,
    )
    if intact and intact.packs == receipt.packs:
        write_atomically(folder / RECEIPT, codec.dumps(replace(receipt, files=intact.files)))
        return _result(folder, receipt, changed=intact.version != receipt.version)

    packs = [request.origin.fetch(pack) for pack in choice.target.packs]
    replace_folder(folder, packs, receipt, before)
    return _result(folder, receipt, changed=True)


def _machine(spec: str) -> Machine:
    if spec == _THIS_MACHINE:
        return host.this_machine()
    machine = parse_machine(spec)
    return replace(machine, os=machine.os or host.host_os(), arch=machine.arch or host.host_arch())


def _machine_in_digest(machine: Machine) -> dict[str, object]:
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


def _result(folder: Path, receipt: Receipt, *, changed: bool) -> Installed:
    return Installed(folder, receipt.name, receipt.version, receipt.target, receipt.reason, receipt.fell_back, changed)
