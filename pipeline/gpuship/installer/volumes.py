"""What is mounted inside an installed folder. The installer changes nothing there."""

import os
from pathlib import Path

from gpuship.host.native import native
from gpuship.installer.places import is_folder, is_inside, parents_of


class Volumes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        points = [point for point in native.mounts() if folder in point.parents]
        self.listed = frozenset(point.relative_to(folder).as_posix() for point in points)
        self._answers: dict[str, bool] = {}

    def holding(self, name: str) -> str | None:
        """The volume that has this name, or that the name is in."""
        return next((step for step in (*parents_of(name), name) if self._is_one(step)), None)

    def are_under(self, name: str) -> bool:
        return any(name in parents_of(volume) for volume in self.listed)

    def touch(self, name: str) -> bool:
        return self.holding(name) is not None or self.are_under(name)

    def _is_one(self, name: str) -> bool:
        """The list lacks a Btrfs subvolume, and a machine may have no list."""
        if name not in self._answers:
            path = self._folder / name
            is_other_disk = is_inside(self._folder, name) and is_folder(path) and os.path.ismount(path)
            self._answers[name] = name in self.listed or is_other_disk
        return self._answers[name]
