"""The GPU vendors. A stage asks `vendor_of(target.toolkit)`, and never which vendor it got."""

from gpuship.compat.vendors.base import GpuVendor, NativeVendor
from gpuship.compat.vendors.nvidia import Nvidia
from gpuship.compat.vendors.vulkan import Vulkan

__all__ = ["NO_TOOLKIT", "VENDORS", "GpuVendor", "NativeVendor", "is_known_toolkit", "native_vendor_of", "vendor_of"]

NO_TOOLKIT = "cpu"
VENDORS: tuple[GpuVendor, ...] = (Vulkan(), Nvidia())

_BY_TOOLKIT: dict[str, GpuVendor | None] = {NO_TOOLKIT: None, **{vendor.toolkit: vendor for vendor in VENDORS}}


def is_known_toolkit(toolkit: str) -> bool:
    return toolkit.partition("-")[0] in _BY_TOOLKIT


def vendor_of(toolkit: str) -> GpuVendor | None:
    """None for the CPU. Raises KeyError for a toolkit that a later gpuship added."""
    return _BY_TOOLKIT[toolkit.partition("-")[0]]


def native_vendor_of(toolkit: str) -> NativeVendor | None:
    """The vendor, if the toolkit compiles for each promised GPU."""
    vendor = vendor_of(toolkit)
    if isinstance(vendor, NativeVendor):
        return vendor
    return None
