"""Installs every conda-forge toolchain that a lock pins for this machine. The builder image runs it."""

import sys
from pathlib import Path

from gpuship.toolchains.lock import Lock
from gpuship.toolchains.toolbox import Toolbox, host_platform


def prefetch(lock: Lock) -> None:
    for request in lock.requests:
        platform, _, specs = request.partition(": ")
        # A lone cuda-version and library only names a release, and is never installed.
        is_lookup = specs.startswith("cuda-version") and "nvcc" not in specs
        if platform == host_platform() and not is_lookup:
            Toolbox(lock).conda(specs.split(", "))


if __name__ == "__main__":
    prefetch(Lock(Path(sys.argv[1])))
