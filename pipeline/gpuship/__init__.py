"""Build, prove, smoke-test and publish native GPU software. Only the names in `__all__` are public."""

from gpuship.errors import GpushipError

__version__ = "0.1.0"
__all__ = ["GpushipError", "__version__"]
