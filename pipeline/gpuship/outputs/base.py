"""What `release` may ask of an output."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from gpuship.records.plan import PlannedTarget
from gpuship.records.target import Pack

Made_co = TypeVar("Made_co", covariant=True)


class Output(Protocol[Made_co]):
    """It takes its files from the packs alone, so it holds what was audited, and needs no source or compiler."""

    def applies_to(self, planned: PlannedTarget) -> bool:
        """Whether this target has such an output."""

    def make(self, planned: PlannedTarget, packs: Sequence[Pack]) -> Made_co:
        """Makes it on this machine, and publishes nothing."""
