"""Installs every conda-forge toolchain that a lock pins for this machine. The builder image runs it."""

import sys
from pathlib import Path

from gpuship.toolchains.clang_cuda import is_release_lookup
from gpuship.toolchains.lock import Lock
from gpuship.toolchains.toolbox import Toolbox, host_platform


def prefetch(lock: Lock) -> None:
    for request in lock.requests:
        platform, _, listed = request.partition(": ")
        specs = listed.split(", ")
        if platform == host_platform() and not is_release_lookup(specs):
            Toolbox(lock).conda(specs)


if __name__ == "__main__":
    prefetch(Lock(Path(sys.argv[1])))
