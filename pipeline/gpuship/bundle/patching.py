"""The changes that are made to a file before it is packed."""

import os
import posixpath
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuship.binaries.facts import Binary
from gpuship.binaries.loader import origin_folders
from gpuship.errors import BundleError
from gpuship.work import process


def strip(file: Path, binary: Binary, program: Path | None) -> None:
    """Comes before patchelf, whose output strip can corrupt. For that reason a file that it warns of is kept whole."""
    if program is None or binary.signed or binary.abi == "msvc":
        return
    stripped = file.with_name(f"{file.name}.stripped")
    result = process.run(
        [program, "--strip-unneeded", "-o", stripped, file], env={**os.environ, "SOURCE_DATE_EPOCH": "0"}
    )
    if result.status:
        raise BundleError(f"strip failed on {file}: {result.output.strip()}", "Check the file and the free disk space.")
    if result.output.strip():
        stripped.unlink()
    else:
        shutil.copymode(file, stripped)
        stripped.replace(file)


def search_path(path: str, binary: Binary, locations: Mapping[str, str], folders: set[str]) -> list[str]:
    """The folders of the tree where a file's libraries are, and where those of other parts are by custom."""
    here = posixpath.dirname(path)
    kept = [posixpath.normpath(folder) for folder in origin_folders(binary.runpath or binary.rpath, path)]
    wanted = [folder for folder in kept if folder in folders]
    wanted += [posixpath.dirname(locations[name]) for name in binary.needed if name in locations]
    relative = (posixpath.relpath(f"/{folder}", f"/{here}") for folder in (*wanted, here, "lib", "bin"))
    return list(dict.fromkeys("$ORIGIN" if folder == "." else f"$ORIGIN/{folder}" for folder in relative))


def set_search_path(file: Path, entries: Sequence[str]) -> None:
    """As RPATH, which unlike RUNPATH wins over a user's LD_LIBRARY_PATH and serves NVIDIA's libraries too."""
    places = [sysconfig.get_path("scripts"), str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    patchelf = shutil.which("patchelf", path=os.pathsep.join(places))
    if patchelf is None:
        raise BundleError("patchelf is not installed.", "Install gpuship again, with its dependencies.")
    result = process.run([patchelf, "--force-rpath", "--set-rpath", ":".join(entries), file])
    if result.status:
        raise BundleError(f"patchelf failed on {file}: {result.output.strip()}", "Check the file and the disk space.")


def clear_archive_times(file: Path) -> None:
    """ar and ld stamp each member of a static or import library with the time and the user."""
    with file.open("r+b") as archive:
        if archive.read(8) != b"!<arch>\n":
            return
        while len(header := archive.read(60)) == 60:
            archive.seek(-60, os.SEEK_CUR)
            archive.write(header[:16] + b"0".ljust(12) + b"0".ljust(6) * 2 + b"644".ljust(8) + header[48:])
            size = int(header[48:58])
            archive.seek(size + size % 2, os.SEEK_CUR)
