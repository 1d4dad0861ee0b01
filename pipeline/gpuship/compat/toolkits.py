"""What the stages need to know of a family of toolkits, without knowing which one it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpuship.compat.tables import table


@dataclass(frozen=True)
class Family:
    name: str
    rank: int  # an installer prefers the highest that serves the machine
    gpu: str | None = None  # "nvidia", "any", or None for the CPU
    hide: Mapping[str, str] = field(default_factory=dict)  # variables that hide every GPU
    hardware: Mapping[str, str] = field(default_factory=dict)  # variables for a run on a real GPU
    no_jit: Mapping[str, str] = field(default_factory=dict)
    passed_on: Sequence[str] = ()  # the machine's own variables that lead to its driver


def family(toolkit: str) -> Family:
    """Raises KeyError for a toolkit that a later gpuship added."""
    name = toolkit.partition("-")[0]
    return Family(name, **table("toolkits")["families"][name])


def toolkit_version(toolkit: str) -> str:
    return toolkit.partition("-")[2]
