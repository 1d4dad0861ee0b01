"""`cache` and `lock`."""

import itertools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuship.cli import flags
from gpuship.cli.command import Reply, command
from gpuship.cli.flags import Given
from gpuship.cli.release_tasks import load_plan
from gpuship.cli.terminal import Terminal
from gpuship.records.text import human_size

if TYPE_CHECKING:
    from gpuship.release.pinning import Change, Pinned
    from gpuship.upkeep.cache import Holdings, Row

_STRANGERS_SHOWN = 5


@command(flags.REMOVE_UNUSED)
def cache(terminal: Terminal, given: Given) -> Reply:
    """Show what the cache holds, or remove what has not been used for a time."""
    from gpuship.upkeep.cache import holdings, parse_age, remove_unused

    if age := given[flags.REMOVE_UNUSED]:
        left = remove_unused(parse_age(age))
        return Reply(left, lambda: _show_removal(terminal, left))
    held = holdings()
    return Reply(held, lambda: _show_holdings(terminal, held))


@command(flags.CONFIG, flags.TARGET, flags.VERSION, flags.UPGRADE)
def lock(terminal: Terminal, given: Given) -> Reply:
    """Pin the toolchains that the config needs in gpuship.lock. It installs nothing."""
    from gpuship.release.pinning import pin

    pinned = pin(load_plan(given), upgrade=given[flags.UPGRADE])
    return Reply(pinned, lambda: _show_pinned(terminal, pinned))


def _show_holdings(terminal: Terminal, held: "Holdings") -> None:
    _show_rows(terminal, "kind", held.entries)
    _show_total(terminal, held)


def _show_removal(terminal: Terminal, left: "Holdings") -> None:
    _show_rows(terminal, "removed", left.removed)
    terminal.say(f"Freed {human_size(left.freed)}." if left.removed else "Nothing has gone unused for that long.")
    _show_total(terminal, left)


def _show_rows(terminal: Terminal, heading: str, rows: Sequence["Row"]) -> None:
    if rows:
        terminal.table((heading, "what", "size", "last used"), map(_cells, rows))
        terminal.say()


def _cells(row: "Row") -> tuple[str, ...]:
    from datetime import datetime

    what = row.what
    if row.count > 1:
        what += f" ({row.count})"
    local_time = datetime.fromisoformat(row.last_used).astimezone()
    return str(row.kind), what, human_size(row.size), f"{local_time:%Y-%m-%d %H:%M}"


def _show_total(terminal: Terminal, held: "Holdings") -> None:
    terminal.say(f"{held.folder} holds {human_size(held.size)}.")
    names = [path.relative_to(held.folder).as_posix() for path in held.unknown[:_STRANGERS_SHOWN]]
    if len(held.unknown) > len(names):
        names.append(f"{len(held.unknown) - len(names)} more")
    if names:
        terminal.say(f"Not gpuship's, and never removed: {', '.join(names)}.")


def _show_pinned(terminal: Terminal, pinned: "Pinned") -> None:
    for request, changes in itertools.groupby(pinned.changes, lambda change: change.request):
        terminal.say((request, "bold"))
        for change in changes:
            terminal.say(f"  {change.package} {_in_words(change)}")
    for skipped in pinned.skipped:
        terminal.say(f"{skipped.part} is pinned on the machine that builds it: {skipped.reason}.")
    if pinned.untouched:
        terminal.say(f"Entries that no part asked for here were left as they are: {len(pinned.untouched)}.")
    terminal.say(f"Wrote {pinned.file}." if pinned.changes else "Nothing changed.")


def _in_words(change: "Change") -> str:
    if change.old is None:
        return f"{change.new} added"
    if change.new is None:
        return f"{change.old} removed"
    arrow = "→" if sys.stdout.encoding.lower().startswith("utf") else "->"
    return f"{change.old} {arrow} {change.new}"


TASKS = (cache, lock)
