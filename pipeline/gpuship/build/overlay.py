"""Patches a folder of the user's without writing to it: the files that change are kept in another."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuship.build.observing.journal import stamp
from gpuship.build.patches import Patch, apply_patch
from gpuship.errors import BuildError
from gpuship.host.digests import Entry, scan
from gpuship.host.files import fresh_folder


def patched_entries(originals: Mapping[str, Entry], patches: Sequence[Patch], place: Path) -> dict[str, Entry]:
    """The whole source as the patches leave it. Each entry's path is in `place`, or is the original's."""
    names = {name for patch in patches for name in patch.possible_names}
    touched = {name for name in names if name in originals and originals[name].digest}
    fresh_folder(place)
    for name in touched:
        _copy(originals[name], place / name)
    for patch in patches:
        apply_patch(patch, place)
    untouched = {name: entry for name, entry in originals.items() if name not in touched}
    return untouched | scan(place, place.with_suffix(".json"))


def _copy(original: Entry, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(original.path, copy, follow_symlinks=False)
    if stamp(original.path.lstat()) != stamp(original.status):
        raise BuildError(f"{original.path} changed while it was being patched.", "Run the command again.")
