"""The `Relocator` of each format."""

from collections.abc import Sequence
from pathlib import Path

from gpuship.binaries.elf.format import origin_entry
from gpuship.binaries.facts import Abi, Binary
from gpuship.bundle.authenticode import Signer
from gpuship.bundle.relocator import Relocator
from gpuship.records.machine import Os
from gpuship.toolchains.patchelf import patchelf
from gpuship.toolchains.toolchain import Toolchain


class ElfRelocator(Relocator):
    def relocate(self, file: Path, binary: Binary, library_folders: Sequence[str]) -> None:
        self._strip(file)  # first, since strip can corrupt what patchelf wrote
        if binary.needed:
            self._set_rpath(file, library_folders)

    def _set_rpath(self, file: Path, folders: Sequence[str]) -> None:
        """RPATH, unlike RUNPATH, wins over a user's LD_LIBRARY_PATH and serves a vendor's libraries too."""
        patchelf(file, "--force-rpath", "--set-rpath", ":".join(map(origin_entry, folders)))


class PeRelocator(Relocator):
    """A PE file has no search path."""

    def relocate(self, file: Path, binary: Binary, library_folders: Sequence[str]) -> None:
        # MSVC keeps symbols in a file of their own, and any change would void a signature.
        if binary.abi != Abi.MSVC and not binary.signed:
            self._strip(file)
        if self._signer:
            self._signer.sign(file)


RELOCATORS: dict[Os, type[Relocator]] = {Os.LINUX: ElfRelocator, Os.WINDOWS: PeRelocator}


def relocator_for(toolchain: Toolchain, signer: Signer | None = None) -> Relocator:
    return RELOCATORS[toolchain.platform.os](toolchain.strip, signer)
