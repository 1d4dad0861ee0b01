"""Moves channels after a version is published."""

from collections.abc import Sequence

from gpuship.compat.tables import nearest
from gpuship.errors import InputError, StoreError
from gpuship.publish.gates import check_requirements
from gpuship.records.manifest import Channel
from gpuship.records.settings import Requirement
from gpuship.store.lease import holding
from gpuship.store.product import Product


def promote(product: Product, version: str, channel: str, required: Sequence[Requirement]) -> Channel:
    check_requirements(product.with_later_evidence(product.existing(version)), channel, required)
    with holding(product.store, product.name, f"the promotion of {version}") as lease:
        product.existing(version)  # gc may have run meanwhile
        lease.confirm()
        return product.move_channel(channel, version)


def rollback(product: Product, channel: str) -> Channel:
    _previous(product, channel)  # a wrong call is refused without waiting for the lease
    with holding(product.store, product.name, f"the rollback of {channel}") as lease:
        previous = _previous(product, channel)
        lease.confirm()
        return product.move_channel(channel, previous)


def _previous(product: Product, channel: str) -> str:
    current = product.channel(channel)
    if current is None:
        known = product.channel_names()
        hint = nearest(channel, known) if known else "Publish a version first."
        raise InputError(f"{product.address()} has no channel {channel}.", hint)
    if current.previous is None:
        raise StoreError(f"The channel {channel} has only ever named {current.version}.", "Promote another version.")
    return product.existing(current.previous).version
