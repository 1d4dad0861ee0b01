"""The hidden folder in which an install prepares. It is inside the installed one, so a rename reaches every place."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpuship.host.files import remove_tree
from gpuship.installer.ownership import adopt
from gpuship.installer.places import WORK_FOLDER, is_file, is_folder

STAND_IN_SUFFIX = "-stand-in"


@dataclass(frozen=True)
class Work:
    folder: Path  # the installed one
    name: str

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def downloads(self) -> Path:
        return self.path / "downloads"

    @property
    def staged(self) -> Path:
        """The new version's files that are not in their places yet."""
        return self.path / "new"

    @property
    def previous(self) -> Path:
        """The installed version as it was published, where that has to be unpacked for comparing."""
        return self.path / "previous"

    @property
    def receipt(self) -> Path:
        """Written once all is staged, and moved to its place last. While it is here, the update is unfinished."""
        return self.path / "receipt.json"

    @property
    def mirrored(self) -> Path:
        """Lists what the stand-in was made with."""
        return self.path / "mirrored.json"

    @property
    def stand_in(self) -> Path:
        return self.folder.parent / f"{self.name}{STAND_IN_SUFFIX}"

    @property
    def is_unfinished(self) -> bool:
        return is_file(self.receipt) and is_folder(self.staged)

    def remove(self) -> None:
        """What a later run needs stays. So do the files of a running Windows program, until that run."""
        if self.is_unfinished or is_folder(self.stand_in):
            return
        with suppress(OSError):
            remove_tree(self.path)


def new_work(folder: Path) -> Work:
    work = Work(folder, f".gpuship-{uuid.uuid4().hex[:12]}")
    for path in (work.path, work.downloads):
        path.mkdir()
        adopt(folder.stat(), path)
    return work


def left_work(folder: Path) -> list[Work]:
    """Of installs that were killed."""
    paths = sorted(path for path in folder.iterdir() if WORK_FOLDER.fullmatch(path.name))
    return [Work(folder, path.name) for path in paths if is_folder(path)]
