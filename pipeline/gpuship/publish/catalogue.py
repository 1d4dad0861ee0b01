"""All of a product's manifests, read so that a damaged one stops nothing."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from gpuship.errors import GpushipError, NewerFormatError, StoreError
from gpuship.records.documents import is_intact
from gpuship.records.manifest import Manifest, parse_manifest
from gpuship.store.product import MANIFEST, REMOVED, Product, names_under, versions_in

_PARALLEL_READS = 8


@dataclass(frozen=True)
class Catalogue:
    """Versions that gc has marked as removed are in neither map."""

    paths: Collection[str]
    manifests: Mapping[str, Manifest]
    unreadable: Mapping[str, GpushipError]

    @property
    def removed(self) -> list[str]:
        return names_under(REMOVED, self.paths)

    @property
    def oldest_first(self) -> list[Manifest]:
        return sorted(self.manifests.values(), key=lambda manifest: manifest.created)


def read_catalogue(product: Product) -> Catalogue:
    paths = product.files()
    removed = names_under(REMOVED, paths)
    versions = [version for version in versions_in(paths) if version not in removed]
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        contents = list(pool.map(partial(_content, product), versions))
    manifests = {}
    unreadable: dict[str, GpushipError] = {}
    for version, data in zip(versions, contents, strict=True):
        try:
            manifests[version] = intact_manifest(product, version, data)
        except (StoreError, NewerFormatError) as error:
            unreadable[version] = error
    return Catalogue(paths, manifests, unreadable)


def intact_manifest(product: Product, version: str, data: bytes) -> Manifest:
    path = f"{version}/{MANIFEST}"
    manifest = parse_manifest(data, path)
    intact = is_intact(data)
    if intact is None:  # before there were seals, there were neither of these
        intact = not manifest.extras and not manifest.public_key
    if not intact:
        raise StoreError(f"{path} is altered.", "Restore it from a copy.")
    if (manifest.name, manifest.version) != (product.name, version):
        raise StoreError(f"{path} is the manifest of {manifest.name} {manifest.version}.", "Restore it from a copy.")
    return manifest


def trusted_manifest(product: Product, version: str) -> Manifest:
    """For a command that acts on what it says."""
    product.existing(version)
    try:
        return intact_manifest(product, version, _content(product, version))
    except StoreError as error:
        raise StoreError(f"In {product.address()}, {error.message}", error.remedy) from error


def _content(product: Product, version: str) -> bytes:
    return product.content(version, MANIFEST)
