"""Lists the user's cache, and removes from it what has not been used for a time."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from gpuship.errors import InputError
from gpuship.host.cache_use import uses_held_back
from gpuship.host.files import cache_home, remove, temporary_name
from gpuship.upkeep.entries import Entry, Kind, find_entries, is_gpuships, strangers
from gpuship.upkeep.measuring import FileId, Measured, measure

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_GO_TOUCHES_AFTER = 3600  # Go does not record a use of what it touched within the hour
_TOGETHER = {
    Kind.PACKAGES: "conda packages, less the files that toolchains share",
    Kind.REPODATA: "conda-forge's list of packages",
    Kind.SIGNED: "signed Windows files",
    Kind.CCACHE: "compile results",
    Kind.GO: "Go's compile results",
    Kind.LEFTOVERS: "unfinished downloads and temporary folders",
}


@dataclass(frozen=True)
class Row:
    kind: Kind
    what: str
    count: int
    size: int  # of the files that no earlier row has
    last_used: str


@dataclass(frozen=True)
class Holdings:
    folder: Path
    size: int = 0
    entries: Sequence[Row] = ()
    freed: int = 0
    removed: Sequence[Row] = ()
    unknown: Sequence[Path] = ()  # not gpuship's, so never removed


def parse_age(text: str) -> int:
    """In seconds."""
    found = re.fullmatch(r"([0-9]{1,9})([smhdw])", text)
    if not found:
        raise InputError(f"{text!r} is not a length of time.", "Give a whole number and s, m, h, d or w, such as 30d.")
    return int(found[1]) * _SECONDS[found[2]]


def holdings() -> Holdings:
    home = cache_home()
    if not is_gpuships(home):
        return Holdings(home, unknown=sorted(home.glob("*")))
    return _summary(home, measure(home, find_entries(home)), [])


def remove_unused(seconds: int) -> Holdings:
    home = cache_home()
    if not is_gpuships(home):
        return _refuse_unless_empty(home)
    kept: list[Measured] = []
    unused: list[Measured] = []
    with uses_held_back() as running_since:
        cutoff = min(time.time() - seconds, running_since)
        go_cutoff = min(cutoff, running_since - _GO_TOUCHES_AFTER)
        for each in measure(home, find_entries(home)):
            is_unused = each.last_used < (go_cutoff if each.entry.kind == Kind.GO else cutoff)
            (unused if is_unused else kept).append(each)
        # A kit goes before the toolchains that it links to, in case this is interrupted.
        needed = {path for each in unused for path in each.needs}
        for each in sorted(unused, key=lambda each: not needed.isdisjoint(each.entry.paths)):
            _remove(each.entry)
    return _summary(home, kept, unused)


def _refuse_unless_empty(home: Path) -> Holdings:
    if home.is_file() or any(home.glob("*")):
        raise InputError(f"{home} is not gpuship's cache, so nothing was removed.", "Check GPUSHIP_CACHE.")
    return Holdings(home)


def _remove(entry: Entry) -> None:
    """A folder first loses its name, so that half of it is never taken for the whole."""
    for path in entry.paths:
        if path.is_dir() and entry.kind != Kind.GO:
            remove(path.rename(temporary_name(path)))
        else:
            remove(path)


def _summary(home: Path, kept: Sequence[Measured], removed: Sequence[Measured]) -> Holdings:
    counted: set[FileId] = set()
    kept_rows = _rows(kept, counted)
    removed_rows = _rows(removed, counted)
    return Holdings(
        folder=home,
        size=sum(row.size for row in kept_rows),
        entries=kept_rows,
        freed=sum(row.size for row in removed_rows),
        removed=removed_rows,
        unknown=strangers(home, find_entries(home)),
    )


def _rows(measured: Sequence[Measured], counted: set[FileId]) -> list[Row]:
    groups = []
    for kind in Kind:
        of_kind = [each for each in measured if each.entry.kind == kind]
        if kind not in _TOGETHER:
            groups += [[each] for each in sorted(of_kind, key=lambda each: -each.last_used)]
        elif of_kind:
            groups.append(of_kind)
    return [_row(group, counted) for group in groups]


def _row(group: Sequence[Measured], counted: set[FileId]) -> Row:
    sizes = {file: size for each in group for file, size in each.sizes.items() if file not in counted}
    counted.update(sizes)
    first = group[0].entry
    last_used = datetime.fromtimestamp(max(each.last_used for each in group), UTC)
    what = first.what or _TOGETHER[first.kind]
    return Row(first.kind, what, len(group), sum(sizes.values()), last_used.strftime("%Y-%m-%dT%H:%M:%SZ"))
