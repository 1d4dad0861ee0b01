"""GitHub Actions' annotations, outputs and job summary. Elsewhere these do nothing."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def is_running() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def defused(text: str) -> str:
    """The runner obeys `::command::` at the start of a line, and `##[command]` anywhere in one."""
    if not is_running():
        return text
    text = re.sub(r"((?:^|[\r\n])\s*:)(?=:)", r"\1 ", text)
    return text.replace("##[", "## [")


def defused_json(document: str) -> str:
    """The same document to any JSON reader. None of its lines can start with a colon."""
    return document.replace("##[", "#\\u0023[")


def annotate(severity: str, title: str, message: str) -> None:
    if is_running():
        title = _escaped(f"gpuship {title}".strip()).replace(":", "%3A").replace(",", "%2C")
        print(f"::{severity} title={title}::{_escaped(message.strip())}", file=sys.stderr)


def set_outputs(outputs: Mapping[str, object]) -> None:
    lines = []
    for name, value in outputs.items():
        if not isinstance(value, str):
            value = json.dumps(value)
        lines.append(f"{name}={value}")
    _append("GITHUB_OUTPUT", lines)


def summarise(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    rule = ["---"] * len(headers)
    table = [_table_row(row) for row in (headers, rule, *rows)]
    _append("GITHUB_STEP_SUMMARY", [f"### {_markdown(title)}", "", *table, ""])


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_markdown, cells))} |"


def _append(variable: str, lines: Sequence[str]) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&]", r"\\\g<0>", text).replace("\n", "<br>")
