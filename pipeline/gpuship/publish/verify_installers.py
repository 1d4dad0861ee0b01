"""Checks the installers in the product's own folder, and their signatures."""

import io
import zipfile
import zlib
from collections.abc import Iterator

from gpuship.publish import extras
from gpuship.publish.catalogue import Catalogue
from gpuship.publish.faults import OLDER_GPUSHIP, Result, Unchecked, damaged
from gpuship.publish.installers import source_in
from gpuship.publish.verify_version import VersionFolder
from gpuship.records import signature
from gpuship.records.audit import error
from gpuship.records.manifest import Manifest
from gpuship.store.product import PENDING, Product, versions_in

_PUBLISH_ANEW = "Delete it if it is there, and publish again. Or restore it from a copy."


def installer_results(product: Product, catalogue: Catalogue, key: str | None, version: str | None) -> Iterator[Result]:
    """With `version`, the key is held only against what that version put there, since keys may change."""
    source = source_in(catalogue)
    if source is None:
        yield from _of_an_older_gpuship(product, catalogue)
        return
    if version and version != source.version:
        key = None
    for name in extras.installers_of(source):
        if product.store.sha256(product.key(name)) == source.extras[name]:
            yield from _signature(product, catalogue, source, name, key)
        else:
            yield from _other_installer(product, catalogue, source, name)


def _other_installer(product: Product, catalogue: Catalogue, source: Manifest, name: str) -> Iterator[Result]:
    is_from_older_gpuship = not catalogue.oldest_first[-1].extras
    if _may_lag(catalogue, source) and _was_there_before(product, catalogue, name):
        yield Unchecked(name, _unfinished(source))
    elif _may_be_of_another_version(catalogue) and _could_be_genuine(product, source, name):
        yield Unchecked(name, "it may belong to a version that cannot be read, or that gc has half removed")
    elif is_from_older_gpuship and not source.public_key and _is_zipapp(product.content(name)):
        yield Unchecked(name, OLDER_GPUSHIP)
    elif is_from_older_gpuship and _is_zipapp(product.content(name)):
        message = f"{name} is not the signed one. An older gpuship replaces it whenever it publishes."
        yield error("altered", name, message, _copy(source, name))
    else:
        yield damaged(product, name, _copy(source, name))


def _signature(
    product: Product, catalogue: Catalogue, source: Manifest, name: str, key: str | None
) -> Iterator[Result]:
    path = extras.signature_of(name)
    if source.public_key is None:
        if key:
            yield Unchecked(name, "it has no signature")
        return
    comment = extras.signed_files(source)[name]
    if not signature.is_as_signed(product.content(name), product.content(path), source.public_key, comment):
        if _may_lag(catalogue, source):
            yield Unchecked(path, _unfinished(source))
        else:
            yield damaged(product, path, _copy(source, path))
    elif key and key != source.public_key:
        message = f"{name} is signed by the key {signature.key_id(source.public_key)}, not by {signature.key_id(key)}."
        yield error("altered", name, message, "Check the key. If it is right, do not trust the files.")


def _of_an_older_gpuship(product: Product, catalogue: Catalogue) -> Iterator[Result]:
    name = extras.INSTALLER
    if name not in catalogue.paths:
        if any(VersionFolder(product, each).links_to(f"../{name}") for each in catalogue.oldest_first):
            yield damaged(product, name, _PUBLISH_ANEW)
    elif not _is_zipapp(product.content(name)):
        yield damaged(product, name, _PUBLISH_ANEW)
    elif catalogue.unreadable:
        yield Unchecked(name, "it may belong to a version that cannot be read")
    elif catalogue.manifests:
        yield Unchecked(name, OLDER_GPUSHIP)
    else:
        yield Unchecked(name, "no version says what it should be")


def _may_lag(catalogue: Catalogue, source: Manifest) -> bool:
    """They are copied after the manifest is written."""
    return f"{source.version}/{PENDING}" in catalogue.paths


def _was_there_before(product: Product, catalogue: Catalogue, name: str) -> bool:
    digest = product.store.sha256(product.key(name))
    if digest is None:
        return True
    earlier = catalogue.oldest_first
    if any(each.extras.get(name) == digest for each in earlier):
        return True
    was_signed_before = sum(bool(each.public_key) for each in earlier) > 1
    return not was_signed_before and any(not each.extras for each in earlier)


def _could_be_genuine(product: Product, source: Manifest, name: str) -> bool:
    """A signed installer gives way only to another that is signed."""
    content = product.content(name)
    if source.public_key is None:
        return bool(content)
    signed = product.content(extras.signature_of(name))
    return signature.is_as_signed(content, signed, source.public_key, extras.signed_files(source)[name])


def _may_be_of_another_version(catalogue: Catalogue) -> bool:
    half_removed = set(catalogue.removed) & set(versions_in(catalogue.paths))
    return bool(catalogue.unreadable or half_removed)


def _is_zipapp(content: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "__main__.py" in archive.namelist() and archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError):
        return False


def _unfinished(source: Manifest) -> str:
    return f"the publish of {source.version} has not finished; if it was interrupted, run it again"


def _copy(source: Manifest, name: str) -> str:
    return f"Publish again, or copy {source.version}/{name} into its place."
