"""Reads a product's store, and reports what is missing or altered."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gpuship import events
from gpuship.errors import InputError, InstallError, StoreError
from gpuship.publish import extras
from gpuship.records import signature
from gpuship.records.audit import Finding, error
from gpuship.records.manifest import Manifest
from gpuship.records.target import Pack
from gpuship.store.product import Product, versions_in

_RESTORE = "Restore it from a copy, or delete it and publish the same release again."


@dataclass(frozen=True)
class Verified:
    versions: tuple[str, ...]
    packs: int
    findings: tuple[Finding, ...]


def verify(product: Product, version: str | None, public_key: bytes | None) -> Verified:
    files = product.files()
    if not files:
        raise InputError(f"{product.address()} holds nothing.", "Check the store's address and the product's name.")
    versions = [product.existing(version).version] if version else versions_in(files)
    findings, packs = list(_channels(product, files)), dict[str, Pack]()
    for each in versions:
        try:
            manifest = product.with_later_evidence(product.existing(each))
        except (StoreError, InputError) as damage:
            findings.append(error("altered", f"{each}/manifest.json", damage.message, damage.remedy))
            continue
        packs |= {pack.path: pack for pack in manifest.files}
        findings += _side_files(product, each, manifest, files, public_key)
    with (
        events.progress("Verifying", sum(pack.size for pack in packs.values())) as advance,
        ThreadPoolExecutor(4) as pool,
    ):
        digests = pool.map(lambda pack: product.store.sha256(product.key(pack.path)), packs.values())
        for pack, digest in zip(packs.values(), digests, strict=True):
            advance(pack.size)
            findings += [_finding("altered" if digest else "missing", pack.path)] if digest != pack.sha256 else []
    return Verified(tuple(versions), len(packs), tuple(findings))


def _channels(product: Product, files: dict[str, int]) -> Iterator[Finding]:
    for name in product.channel_names():
        path, remedy = f"channels/{name}.json", "Promote a version that exists."
        try:
            channel, _ = product.channel(name)
        except StoreError as damage:
            yield error("altered", path, damage.message, damage.remedy)
            continue
        if channel and f"{channel.version}/manifest.json" not in files:
            yield error("missing", path, f"{path} names {channel.version}, which has no manifest.json.", remedy)


def _side_files(
    product: Product, version: str, manifest: Manifest, files: dict[str, int], public_key: bytes | None
) -> Iterator[Finding]:
    def read(name: str) -> bytes:
        found = product.store.read(product.key(version, name))
        return found.data if found else b""

    for name in ("SHA256SUMS", "index.html", *([extras.SIGNATURE] if public_key else [])):
        if f"{version}/{name}" not in files:
            yield _finding("missing", f"{version}/{name}", "Restore it from a copy.")
            return
    if (manifest.name, manifest.version) != (product.name, version):
        yield _finding("altered", f"{version}/manifest.json", "Restore it from a copy.")
    if read("SHA256SUMS") != extras.checksums(manifest):
        message = f"{version}/SHA256SUMS and {version}/manifest.json disagree."
        yield error("altered", f"{version}/SHA256SUMS", message, "Restore them from a copy.")
    try:
        if public_key:
            signature.verify(read("manifest.json"), read(extras.SIGNATURE), public_key, f"{version}/manifest.json")
    except InstallError as refusal:
        yield error("altered", f"{version}/manifest.json", refusal.message, refusal.remedy)


def _finding(code: str, path: str, remedy: str = _RESTORE) -> Finding:
    return error(code, path, f"{path} is {code}.", remedy)
