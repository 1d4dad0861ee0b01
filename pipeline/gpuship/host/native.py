"""Chooses the module for the OS that gpuship runs on. Each has the same names, which mypy checks for its platform."""

import sys

if sys.platform == "win32":
    from gpuship.host import windows as native
else:
    from gpuship.host import linux as native

__all__ = ["native"]
