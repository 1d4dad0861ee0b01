"""What the bytes of a release show."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str  # "error", "warning"
    file: str
    message: str
    remedy: str


@dataclass(frozen=True)
class Waiver:
    code: str
    file: str  # a path or glob in the unpacked tree
    reason: str


@dataclass(frozen=True)
class GpuImage:
    """One entry of a fatbin."""

    kind: str  # "sass", "ptx", "unknown"
    arch: str  # compute capability, "7.5"
    suffix: str = ""  # "a", "f"
    ptx_version: str | None = None
    compression: str | None = None  # "lz4", "zstd"


@dataclass(frozen=True)
class GpuCode:
    """All that decides which GPU and driver run some files: the GPU must find an image in every group."""

    groups: tuple[tuple[GpuImage, ...], ...] = ()
    runtime: str | None = None  # the version of the CUDA runtime that they use, "12.8" or "12"


@dataclass(frozen=True)
class AuditReport:
    findings: tuple[Finding, ...] = ()  # less those that were waived
    waived: tuple[Waiver, ...] = ()
    gpu_code: GpuCode = GpuCode()
    glibc: str | None = None  # the oldest that the files run on
    machine_libraries: tuple[str, ...] = ()  # the files that `provides` stands for

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")


def error(code: str, file: str, message: str, remedy: str) -> Finding:
    return Finding(code, "error", file, message, remedy)


def warning(code: str, file: str, message: str, remedy: str) -> Finding:
    return Finding(code, "warning", file, message, remedy)
