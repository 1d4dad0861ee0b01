"""The base of every closed set of names.

A field typed `Os | str` is open: a later gpuship may write a name that this one lacks, which is then read as text.
Compare members with `==`, which holds for their text too.
"""

from enum import Enum


class StrEnum(str, Enum):  # noqa: UP042
    """A member prints, formats and is written to JSON as its plain text. Python 3.10 has no enum.StrEnum."""

    __str__ = str.__str__
    __repr__ = str.__repr__
    __format__ = str.__format__  # type: ignore[assignment]
