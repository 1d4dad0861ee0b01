"""Where a build's time went, for --explain."""

from collections import Counter
from pathlib import Path

from gpuship.build.cache import STATISTICS

_FILES_SHOWN = 3
_HITS = ("direct_cache_hit", "preprocessed_cache_hit")


def effort(folder: Path) -> list[str]:
    """`folder` is the part's."""
    lines = [_hit_rate(folder / "build" / STATISTICS), _slowest(folder / "build" / ".ninja_log")]
    return [line for line in lines if line]


def _hit_rate(log: Path) -> str:
    """ccache writes a comment for each call, and then its counters. A hit that did not hold is called again."""
    if not log.is_file():
        return ""
    lines = log.read_text(errors="replace").splitlines()
    counts = Counter(lines)
    calls = sum(line.startswith("#") for line in lines) - counts["recache"] - counts["called_for_link"]
    hits = sum(counts[name] for name in _HITS) - counts["recache"]
    if calls <= 0:
        return ""
    return f"compile cache: {hits} of {calls} files were hits ({hits / calls:.0%})"


def _slowest(log: Path) -> str:
    """A row holds a start and an end in milliseconds, a time, an output and its command's hash."""
    if not log.is_file():
        return ""
    steps: dict[str, tuple[float, str]] = {}
    for line in log.read_text(errors="replace").splitlines()[1:]:
        start, end, _, output, command = line.split("\t")
        steps.setdefault(command, ((int(end) - int(start)) / 1000, _file_name(output)))
    slowest = sorted(steps.values(), reverse=True)[:_FILES_SHOWN]
    if not slowest:
        return ""
    return "slowest: " + ", ".join(f"{name} {seconds:.1f} s" for seconds, name in slowest)


def _file_name(output: str) -> str:
    """An object is named for its source."""
    return Path(output).name.removesuffix(".obj").removesuffix(".o")
