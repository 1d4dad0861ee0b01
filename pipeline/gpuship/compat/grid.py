"""The table of which GPU runs some code on which driver."""

from dataclasses import dataclass

from gpuship.compat import cuda
from gpuship.compat.names import gpu_label
from gpuship.compat.tables import table
from gpuship.records.audit import GpuCode

_GPUS = ("5.2", "6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "10.3", "12.0", "12.1")
_DRIVERS = ("525", "535", "550", "570", "580")


@dataclass(frozen=True)
class Row:
    gpu: str
    label: str
    verdicts: tuple[str | None, ...]  # None where that driver does not support that GPU


@dataclass(frozen=True)
class Grid:
    drivers: tuple[str, ...]
    rows: tuple[Row, ...]


def gpu_driver_grid(code: GpuCode, os: str, promised_driver: str | None = None) -> Grid:
    drivers = (*_DRIVERS, cuda.known_branches()[-1])

    def verdict(gpu: str, driver: str) -> str | None:
        if not cuda.can_pair(gpu, driver):
            return None
        too_old = promised_driver and not cuda.at_least(driver, promised_driver, os)
        return "fails" if too_old else cuda.judge(code, gpu, driver, os).gpu_code

    return Grid(drivers, tuple(Row(gpu, gpu_label(gpu), tuple(verdict(gpu, d) for d in drivers)) for gpu in _GPUS))


def least_driver(code: GpuCode, os: str) -> str | None:
    """The oldest driver on which the code runs on any GPU at all."""
    if not code.groups and not code.runtime:
        return None
    floors = [floor[os] for floor in table("cuda")["runtime_floor"].values()]
    drivers = [*floors, *(row["driver"][os] for row in table("cuda")["toolkits"].values())]
    gpus = table("gpus")["gpus"]
    for driver in sorted(drivers, key=lambda driver: int(cuda.branch(driver))):
        if any(cuda.judge(code, gpu, driver, os).gpu_code in ("native", "jit", "none") for gpu in gpus):
            return str(driver)
    return "unknown"
