"""What `gpuship.install` returns."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Installed:
    """Also a path-like object for the folder."""

    path: Path
    name: str
    version: str
    target: str
    reason: str  # why this target
    fell_back: bool  # the machine has a GPU, but got the CPU build
    changed: bool  # false where this was installed already
    notes: tuple[str, ...] = ()  # such as where a file of the user's went

    def __fspath__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Path:
        return self.path / name
