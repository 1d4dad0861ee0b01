"""The manifest of a published version. Stores keep these for ever: add keys, never change them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuship.errors import InputError, NewerFormatError, StoreError
from gpuship.records import codec
from gpuship.records.audit import GpuCode, Waiver
from gpuship.records.smoke import Evidence
from gpuship.records.target import Compiler, Pack, Target
from gpuship.records.text import check_version

FORMAT = 1
_SHA256 = re.compile(r"[0-9a-f]{64}")
_SAFE_PATH = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)+", re.ASCII)


@dataclass(frozen=True)
class ReleasedTarget(Target):
    packs: tuple[Pack, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    gpu_code: GpuCode = field(default_factory=GpuCode)
    machine_libraries: tuple[str, ...] = ()  # the files that `supports.provides` stands for
    waived: tuple[Waiver, ...] = ()
    compilers: Mapping[str, Compiler | str] = field(default_factory=dict)  # by the name of the part
    toolchains: Mapping[str, str] = field(default_factory=dict)  # tool: version
    archive: Pack | None = None  # the whole target as one file, where the config asks for it


@dataclass(frozen=True)
class Manifest:
    format: int
    name: str
    version: str
    targets: tuple[ReleasedTarget, ...]
    commit: str | None = None
    created: str = ""  # ISO 8601, in UTC; it orders the versions
    dirty: bool = False  # the tree had changes that `commit` lacks

    @property
    def files(self) -> tuple[Pack, ...]:
        """Every pack and archive, once."""
        by_path = {}
        for target in self.targets:
            for pack in target.packs:
                by_path[pack.path] = pack
            if target.archive:
                by_path[target.archive.path] = target.archive
        return tuple(by_path.values())


@dataclass(frozen=True)
class Channel:
    version: str
    previous: str | None = None


def manifest_bytes(manifest: Manifest) -> bytes:
    """`dirty` is written only where it is true: without a commit, nobody knows that it is false."""
    document = codec.to_json(manifest)
    if not manifest.dirty:
        del document["dirty"]
    return codec.dumps(document)


def parse_manifest(data: bytes, where: str) -> Manifest:
    try:
        document = json.loads(data)
        _refuse_newer_format(document, where)
        manifest = codec.from_json(Manifest, document)
        for pack in manifest.files:
            if not _SHA256.fullmatch(pack.sha256) or not _SAFE_PATH.fullmatch(pack.path):
                raise ValueError(f"the pack {pack.path!r} has an unsafe path or digest")
    except (ValueError, RecursionError) as error:
        raise StoreError(f"{where} is not a manifest: {error}.", "Check the address, or tell its publisher.") from error
    return manifest


def parse_channel(data: bytes, where: str) -> Channel:
    try:
        channel = codec.loads(Channel, data)
        check_version(channel.version)
    except (ValueError, RecursionError, InputError) as error:
        raise StoreError(f"{where} is not a channel: {error}", "Check the address, or delete the file.") from error
    return channel


def _refuse_newer_format(document: object, where: str) -> None:
    """Before anything else is read, since a newer format may have changed any of it."""
    if not isinstance(document, dict):
        return
    found = document.get("format")
    if isinstance(found, int) and found > FORMAT:
        raise NewerFormatError(
            f"{where} has format {found}, and this gpuship reads up to {FORMAT}.", "Upgrade gpuship."
        )
