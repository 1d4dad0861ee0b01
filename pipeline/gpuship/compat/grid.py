"""The table of which NVIDIA GPU runs some code on which driver."""

from dataclasses import dataclass

from gpuship.compat import cuda
from gpuship.compat.names import gpu_label
from gpuship.compat.tables import table
from gpuship.compat.verdict import CodeVerdict
from gpuship.records.audit import GpuCode

_GPUS = ("5.2", "6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "10.3", "12.0", "12.1")
_DRIVERS = ("525", "535", "550", "570", "580")
_NOTHING_IN_THE_WAY = (CodeVerdict.NATIVE, CodeVerdict.JIT, CodeVerdict.NONE)


@dataclass(frozen=True)
class Row:
    gpu: str
    label: str
    verdicts: tuple[CodeVerdict | None, ...]  # None where that driver does not support that GPU


@dataclass(frozen=True)
class Grid:
    drivers: tuple[str, ...]
    rows: tuple[Row, ...]


def gpu_driver_grid(code: GpuCode, os: str, promised_driver: str | None = None) -> Grid:
    def verdict(gpu: str, driver: str) -> CodeVerdict | None:
        if not cuda.can_pair(gpu, driver):
            return None
        if promised_driver and not cuda.at_least(driver, promised_driver, os):
            return CodeVerdict.FAILS
        return cuda.judge(code, gpu, driver, os).gpu_code

    drivers = (*_DRIVERS, cuda.known_branches()[-1])
    rows = []
    for gpu in _GPUS:
        verdicts = tuple(verdict(gpu, driver) for driver in drivers)
        rows.append(Row(gpu, gpu_label(gpu), verdicts))
    return Grid(drivers, tuple(rows))


def least_driver(code: GpuCode, os: str) -> str | None:
    """The oldest driver on which the code runs on any GPU at all."""
    if not code.groups and not code.runtime:
        return None
    drivers: list[str] = [floor[os] for floor in table("cuda")["runtime_floor"].values()]
    drivers += [row["driver"][os] for row in table("cuda")["toolkits"].values()]
    for driver in sorted(drivers, key=lambda driver: int(cuda.branch(driver))):
        for gpu in table("gpus")["gpus"]:
            if cuda.judge(code, gpu, driver, os).gpu_code in _NOTHING_IN_THE_WAY:
                return driver
    return "unknown"
