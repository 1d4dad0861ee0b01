"""Publishes a version: packs first, then the manifest that makes it exist, then the channel."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from gpuship import events
from gpuship.errors import StoreError
from gpuship.host.files import sha256_file
from gpuship.host.secrets import read_secret
from gpuship.publish import extras
from gpuship.publish.gates import check_requirements
from gpuship.records import codec
from gpuship.records.manifest import Manifest
from gpuship.records.settings import PublishSettings, Workspace
from gpuship.records.target import Pack, pack_digests
from gpuship.store import open_store
from gpuship.store.base import Upload
from gpuship.store.lease import Lease, holding
from gpuship.store.product import LaterEvidence, Product

_PENDING = ".pending"  # there from before the manifest until the channel has moved
_PARALLEL_PACKS = 4


@dataclass(frozen=True)
class Published:
    address: str
    channel: str | None  # where it was, or would be, moved
    is_new: bool
    uploaded: tuple[Pack, ...]
    dry_run: bool = False


def publish(manifest: Manifest, settings: PublishSettings, workspace: Workspace, *, dry_run: bool = False) -> Published:
    product = Product(open_store(settings.to, unsafe_writes=settings.unsafe_writes), manifest.name)
    publisher = _Publisher(product, manifest, settings, workspace)
    work = publisher.survey()
    if not dry_run and work.is_needed:
        with holding(product.store, product.name, f"the publisher of {manifest.version}") as lease:
            work = publisher.survey()
            with events.step(
                events.Stage.PUBLISH, manifest.version, "the store lacks it" if work.is_new else "it adds to the store"
            ):
                publisher.carry_out(work, lease)
    address = f"{settings.url.rstrip('/')}/{product.key(manifest.version)}" if settings.url else None
    channel = settings.channel if work.moves_channel else None
    return Published(address or product.address(manifest.version), channel, work.is_new, work.packs, dry_run)


def archive_path(version: str, archive: Pack) -> Pack:
    """An archive is published under its version, where its URL can be guessed."""
    return replace(archive, path=f"{version}/{archive.file}")


@dataclass(frozen=True)
class _Work:
    is_new: bool
    moves_channel: bool
    packs: tuple[Pack, ...]
    evidence: tuple[LaterEvidence, ...] = ()

    @property
    def is_needed(self) -> bool:
        return self.is_new or self.moves_channel or bool(self.packs or self.evidence)


@dataclass(frozen=True)
class _Publisher:
    product: Product
    manifest: Manifest
    settings: PublishSettings
    workspace: Workspace

    def survey(self) -> _Work:
        product, version, channel = self.product, self.manifest.version, self.settings.channel
        existing = product.manifest(version)
        if product.was_removed(version):
            raise StoreError(f"{product.address(version)} was removed, and a name is used once.", "Use a new version.")
        if existing is None:
            check_requirements(self.manifest, channel, self.settings.require.get(channel or "", ()))
            # An archive that an interrupted publish left may be another build's.
            packs = (p for p in self.manifest.files if not p.path.startswith("packs/") or self._lacks(p))
            return _Work(is_new=True, moves_channel=True, packs=tuple(packs))
        self._refuse_other_identity(existing)
        pending = product.store.stat(product.key(version, _PENDING)) is not None
        lost = tuple(pack for pack in self.manifest.files if pack in existing.files and self._lacks(pack))
        return _Work(False, pending, lost, self._new_evidence(product.with_later_evidence(existing)))

    def carry_out(self, work: _Work, lease: Lease) -> None:
        product, version = self.product, self.manifest.version
        manifest = replace(self.manifest, created=datetime.now(UTC).isoformat(timespec="microseconds"))
        data = codec.dumps(manifest)
        # Before any upload, so that a bad key changes nothing.
        key = read_secret(self.settings.key, self.workspace.root) if work.is_new and self.settings.key else None
        sides = extras.side_files(manifest, data, self.settings.url, key) if work.is_new else {}
        self._upload(work, lease)
        if work.is_new:
            self._create_version(data, sides, lease)
        for batch in work.evidence:
            name = f"{batch.target}-{codec.digest(batch)[:16]}.json"
            product.store.put(product.key(version, "evidence", name), codec.dumps(batch), None)
        if work.moves_channel:
            lease.confirm()
            if self.settings.channel:
                product.move_channel(self.settings.channel, version)
            product.store.delete(product.key(version, _PENDING))

    def _create_version(self, data: bytes, sides: Mapping[str, bytes | None], lease: Lease) -> None:
        product, version = self.product, self.manifest.version
        files = {f"{version}/{name}": content for name, content in {**sides, _PENDING: b""}.items()}
        for path, content in {extras.INSTALLER: extras.installer_zipapp(), **files}.items():
            self._replace(path, content, lease)
        lease.confirm()
        if not product.store.swap(product.key(version, "manifest.json"), data, None):
            self._refuse_other_identity(product.existing(version))

    def _replace(self, path: str, content: bytes | Upload | None, lease: Lease) -> None:
        """Reads the tag before confirming the lease, so one who has lost it cannot replace the winner's file."""
        store, key = self.product.store, self.product.key(path)
        for _ in range(3):
            found = store.stat(key)
            lease.confirm()
            if content is None:
                return store.delete(key) if found else None
            # A write whose reply was lost is refused when it is retried.
            if store.put(key, content, found.tag if found else None) or store.sha256(key) == _digest(content):
                return None
        raise StoreError(f"Someone else keeps changing {self.product.address(path)}.", "Run this again.")

    def _upload(self, work: _Work, lease: Lease) -> None:
        files = self._checked_files(work.packs)
        with events.progress("Uploading", sum(pack.size for pack in work.packs)) as advance:
            pool = ThreadPoolExecutor(_PARALLEL_PACKS)
            try:
                list(pool.map(lambda pack: self._replace(pack.path, Upload(files[pack], advance), lease), work.packs))
            finally:
                pool.shutdown(cancel_futures=True)

    def _checked_files(self, packs: Sequence[Pack]) -> dict[Pack, Path]:
        files = {pack: self.workspace.dist / "packs" / pack.sha256 / pack.file for pack in packs}
        for pack, file in files.items():
            if sha256_file(file) != pack.sha256:
                raise StoreError(f"{file} is not the pack that was tested.", "Delete it, and release again.")
        return files

    def _lacks(self, pack: Pack) -> bool:
        found = self.product.store.stat(self.product.key(pack.path))
        return found is None or found.size != pack.size

    def _refuse_other_identity(self, existing: Manifest) -> None:
        theirs, ours = _identity(existing), _identity(self.manifest)
        if differing := sorted(id for id in theirs.keys() | ours.keys() if theirs.get(id) != ours.get(id)):
            raise StoreError(
                f"{self.product.address(existing.version)} is published, and differs in {', '.join(differing)}.",
                "A version never changes. Commit your work, or give a new one with --version.",
            )

    def _new_evidence(self, stored: Manifest) -> tuple[LaterEvidence, ...]:
        known = {target.id: target.evidence for target in stored.targets}
        batches = (
            LaterEvidence(
                target.id, tuple(e for e in target.evidence if e.kind != "not-run" and e not in known[target.id])
            )
            for target in self.manifest.targets
        )
        return tuple(batch for batch in batches if batch.evidence)


def _digest(content: bytes | Upload) -> str:
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else sha256_file(content.path)


def _identity(manifest: Manifest) -> dict[str, object]:
    return {t.id: (t.os, t.arch, t.toolkit, t.supports, pack_digests(t.packs)) for t in manifest.targets}
