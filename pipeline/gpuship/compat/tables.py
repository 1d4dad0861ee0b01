"""Loads the data files, and compares the version numbers in them."""

import difflib
import functools
import json
import pkgutil
import re
from collections.abc import Iterable
from typing import Any


@functools.cache
def table(name: str) -> Any:
    return json.loads(data_text(f"{name}.json"))


def data_text(file: str) -> str:
    return (pkgutil.get_data("gpuship.compat", f"data/{file}") or b"").decode()


@functools.cache
def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version))


def nearest(word: str, choices: Iterable[str]) -> str:
    """The hint that follows an unknown word."""
    distinct = {choice.lower(): choice for choice in choices}.values()
    if not distinct:
        return "Remove it."
    if meant := closest(word, distinct):
        return f"Did you mean {meant}?"
    return f"Choose from: {', '.join(distinct)}."


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that the word may be a misspelling of."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return by_lower[close[0]]
    return None
