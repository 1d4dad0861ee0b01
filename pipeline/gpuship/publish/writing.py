"""Changes a product's files under its lease."""

import hashlib

from gpuship.errors import StoreError
from gpuship.host.files import sha256_file
from gpuship.store.base import Upload, tag_of
from gpuship.store.lease import Lease
from gpuship.store.product import Product

_ATTEMPTS = 3


def write(product: Product, path: str, content: bytes | Upload, lease: Lease) -> None:
    """Reads the tag before confirming the lease, so one who has lost it cannot replace the winner's file."""
    store = product.store
    key = product.key(path)
    for _ in range(_ATTEMPTS):
        tag = tag_of(store.stat(key))
        lease.confirm()
        if store.put(key, content, tag):
            return
        # A write whose reply was lost is refused when it is retried.
        if store.sha256(key) == _digest(content):
            return
    raise StoreError(f"Someone else keeps changing {product.address(path)}.", "Run this again.")


def remove(product: Product, path: str, lease: Lease) -> None:
    key = product.key(path)
    if product.store.stat(key):
        lease.confirm()
        product.store.delete(key)


def _digest(content: bytes | Upload) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    return sha256_file(content.path)
