"""A machine that a build is judged against."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    capability: str | None  # "7.5"; None for a GPU that is not NVIDIA's
    name: str = ""


@dataclass(frozen=True)
class Machine:
    """None means that the key is not judged. `gpus=()` is a machine with no GPU and no GPU driver."""

    os: str | None = None
    arch: str | None = None
    gpus: tuple[Gpu, ...] | None = None
    driver: str | None = None
    glibc: str | None = None
    cpu: str | None = None
    label: str = ""  # the spec or the preset's name, for messages
    preset: bool = False  # the oldest setup seen there
