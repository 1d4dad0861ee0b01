"""Every failure that gpuship reports. Each names its cause and carries the remedy."""

import errno


class GpushipError(Exception):
    """Base of all failures. `exit_status` is 1 for a faulty release and 2 for unusable input."""

    exit_status = 1

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message, remedy)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()


class InputError(GpushipError):
    """The call, or a file given to it, cannot be used."""

    exit_status = 2


class ConfigError(InputError):
    """matrix.yaml or gpuship.lock is wrong, or promises what cannot be kept."""


class ArchiveError(InputError):
    """An archive is corrupt, unsafe or past a limit."""


class CorruptBinaryError(InputError):
    """An ELF, PE or fatbin cannot be read."""


class ToolchainError(InputError):
    """A compiler or tool cannot be had on this machine."""


class NewerFormatError(InputError):
    """A later gpuship wrote this file."""


class DownloadError(GpushipError):
    """A file could not be fetched, or is not the file that was asked for."""


class NotFoundError(DownloadError):
    """The server has no such file."""


class WrongDigestError(DownloadError):
    """The file arrived whole, and is not the one that was asked for."""


class BuildError(GpushipError):
    """A part did not build."""


class BundleError(GpushipError):
    """A part's files could not be made into packs, or two packs disagree."""


class SmokeError(GpushipError):
    """Tests or images could not be set up."""


class StoreAccessError(InputError):
    """The store cannot be reached or used: no bucket, refused credentials, no conditional writes."""


class StoreError(GpushipError):
    """The store refuses the change, or holds something broken."""


class InstallError(GpushipError):
    """Nothing was installed, and what was there is unchanged."""


class ReleaseError(GpushipError):
    """A stage found a fault, so nothing is published."""


def from_os_error(error: OSError) -> GpushipError:
    is_full = error.errno in (errno.ENOSPC, errno.EFBIG)
    remedy = "Free some disk space, and run this again." if is_full else "Check the path and its permissions."
    return GpushipError(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.", remedy)
