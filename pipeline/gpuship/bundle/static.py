"""Makes a static or import library reproducible."""

import os
from pathlib import Path

from gpuship.binaries.static import HEADER_SIZE, MAGIC, SIZE_FIELD

_NAME_SIZE = 16
_PLAIN_STAMP = b"0".ljust(12) + b"0".ljust(6) + b"0".ljust(6) + b"644".ljust(8)  # time, user, group, mode


def clear_stamps(file: Path) -> None:
    """ar and ld stamp each member with the time and the user. Any other kind of file is left alone."""
    with file.open("r+b") as archive:
        if archive.read(len(MAGIC)) != MAGIC:
            return
        while len(header := archive.read(HEADER_SIZE)) == HEADER_SIZE:
            archive.seek(-HEADER_SIZE, os.SEEK_CUR)
            archive.write(header[:_NAME_SIZE] + _PLAIN_STAMP + header[SIZE_FIELD.start :])
            size = int(header[SIZE_FIELD])
            archive.seek(size + size % 2, os.SEEK_CUR)
