"""What the bundler may ask of a format: to make a file fit to ship from wherever it is unpacked."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuship.binaries.facts import Binary
from gpuship.bundle.authenticode import Signer
from gpuship.errors import BundleError
from gpuship.work import process


@dataclass(frozen=True)
class Search:
    """How a file is to find the release's libraries."""

    folders: Sequence[str]  # relative to its own
    for_others: Sequence[str] = ()  # libraries that it is to find for files that may not be changed


class Relocator(ABC):
    def __init__(self, strip: Path | None, signer: Signer | None) -> None:
        self._strip_program = strip
        self._signer = signer

    @abstractmethod
    def relocate(self, file: Path, binary: Binary, search: Search) -> None:
        """Strips the file, sets its search path and signs it, as far as the format has those and in its order."""

    def _strip(self, file: Path) -> None:
        """A file that strip warns of is kept whole, since strip may have corrupted it."""
        if self._strip_program is None:
            return
        stripped = file.with_name(f"{file.name}.stripped")
        env = {**os.environ, "SOURCE_DATE_EPOCH": "0"}
        result = process.run([self._strip_program, "--strip-unneeded", "-o", stripped, file], env=env)
        complaint = result.output.strip()
        if result.status:
            raise BundleError(f"strip failed on {file}: {complaint}", "Check the file and the free disk space.")
        if complaint:
            stripped.unlink()
            return
        shutil.copymode(file, stripped)
        stripped.replace(file)
