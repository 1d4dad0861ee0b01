"""One output stream: styled on a terminal, plain and unwrapped in a pipe or log. Users' text is never markup."""

import functools
import io
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from gpuship.cli.actions import defused
from gpuship.host.files import write_line

if TYPE_CHECKING:
    from rich.console import Console

Cell = str | tuple[str, str]  # text, or text and its style


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_terminal = stream.isatty() or bool(os.environ.get("FORCE_COLOR"))
        self.is_unicode = (stream.encoding or "").lower().startswith("utf")
        if isinstance(stream, io.TextIOWrapper):  # a Windows console or pipe may have no code for a name
            stream.reconfigure(errors="backslashreplace")

    @functools.cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._stream, highlight=False, markup=False)

    def line(self, cells: Iterable[Cell]) -> None:
        if self.is_terminal:
            from rich.text import Text

            self.console.print(Text.assemble(*map(_defused, cells)), soft_wrap=True)
        else:
            write_line(defused("".join(map(plain, cells))), self._stream)

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        if self.is_terminal:
            self._styled_table(headers, rows)
            return
        lines = [headers]
        for row in rows:
            lines.append([plain(cell) for cell in row])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            padded = [text.ljust(width) for text, width in zip(line, widths, strict=True)]
            self.line(["  ".join(padded).rstrip()])

    def _styled_table(self, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
        from rich import box
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for index, header in enumerate(headers):
            table.add_column(header, no_wrap=index == 0, overflow="fold")
        for row in rows:
            table.add_row(*(Text.assemble(_defused(cell)) for cell in row))
        self.console.print(table)


def _defused(cell: Cell) -> Cell:
    if isinstance(cell, str):
        return defused(cell)
    text, style = cell
    return defused(text), style


def plain(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    text, _ = cell
    return text
