"""Reads a product's store, and reports what is missing or altered."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gpuship import events
from gpuship.errors import InputError, InstallError, StoreError
from gpuship.publish import extras
from gpuship.records import signature
from gpuship.records.audit import Finding, error
from gpuship.records.manifest import Manifest
from gpuship.records.target import Pack
from gpuship.store.product import MANIFEST, Product, channel_path, versions_in

_RESTORE = "Restore it from a copy, or delete it and publish the same release again."
_RESTORE_FROM_COPY = "Restore it from a copy."
_PARALLEL_PACKS = 4


@dataclass(frozen=True)
class Verified:
    versions: tuple[str, ...]
    packs: int
    findings: tuple[Finding, ...]


def verify(product: Product, version: str | None, public_key: bytes | None) -> Verified:
    """Without `version`, every version."""
    paths = product.files()
    if not paths:
        raise InputError(f"{product.address()} holds nothing.", "Check the store's address and the product's name.")
    versions = versions_in(paths)
    if version:
        versions = [product.existing(version).version]
    findings = list(_channel_faults(product, paths))
    packs: dict[str, Pack] = {}
    for each in versions:
        try:
            manifest = product.with_later_evidence(product.existing(each))
        except (StoreError, InputError) as damage:
            findings.append(error("altered", f"{each}/{MANIFEST}", damage.message, damage.remedy))
            continue
        packs |= {pack.path: pack for pack in manifest.files}
        findings += _side_file_faults(product, each, manifest, paths, public_key)
    findings += _pack_faults(product, packs.values())
    return Verified(tuple(versions), len(packs), tuple(findings))


def _channel_faults(product: Product, paths: Collection[str]) -> Iterator[Finding]:
    for name in product.channel_names():
        path = channel_path(name)
        try:
            channel = product.channel(name)
        except StoreError as damage:
            yield error("altered", path, damage.message, damage.remedy)
            continue
        if channel and f"{channel.version}/{MANIFEST}" not in paths:
            message = f"{path} names {channel.version}, which has no {MANIFEST}."
            yield error("missing", path, message, "Promote a version that exists.")


def _side_file_faults(
    product: Product, version: str, manifest: Manifest, paths: Collection[str], public_key: bytes | None
) -> Iterator[Finding]:
    needed = [extras.CHECKSUMS, extras.PAGE]
    if public_key:
        needed.append(extras.SIGNATURE)
    for name in needed:
        if f"{version}/{name}" not in paths:
            yield _finding("missing", f"{version}/{name}", _RESTORE_FROM_COPY)
            return

    manifest_path = f"{version}/{MANIFEST}"
    checksums_path = f"{version}/{extras.CHECKSUMS}"
    if manifest.name != product.name or manifest.version != version:
        yield _finding("altered", manifest_path, _RESTORE_FROM_COPY)
    if product.content(checksums_path) != extras.checksums(manifest):
        message = f"{checksums_path} and {manifest_path} disagree."
        yield error("altered", checksums_path, message, "Restore them from a copy.")
    if public_key:
        signed = product.content(version, extras.SIGNATURE)
        try:
            signature.verify(product.content(manifest_path), signed, public_key, manifest_path)
        except InstallError as refusal:
            yield error("altered", manifest_path, refusal.message, refusal.remedy)


def _pack_faults(product: Product, packs: Collection[Pack]) -> Iterator[Finding]:
    total = sum(pack.size for pack in packs)
    with events.progress("Verifying", total) as advance, ThreadPoolExecutor(_PARALLEL_PACKS) as pool:
        digests = pool.map(product.store.sha256, [product.key(pack.path) for pack in packs])
        for pack, digest in zip(packs, digests, strict=True):
            advance(pack.size)
            if digest is None:
                yield _finding("missing", pack.path)
            elif digest != pack.sha256:
                yield _finding("altered", pack.path)


def _finding(code: str, path: str, remedy: str = _RESTORE) -> Finding:
    return error(code, path, f"{path} is {code}.", remedy)
