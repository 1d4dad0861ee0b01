"""Validates matrix.yaml, and words each mistake with its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gpuship.errors import ConfigError, InputError
from gpuship.matrix.document import Document, Where, read_document
from gpuship.matrix.fields import PROBLEM
from gpuship.matrix.schema import TOOLKIT_PROMISES, Config

# Steps in the location of one of pydantic's errors that are not keys in the file.
_NOT_KEYS = (TOOLKIT_PROMISES, "[key]")
# By the first word of pydantic's error type: what the value must be, and the remedy.
_EXPECTED = {
    "string": ("text", "Put quotes around text that holds braces or a colon."),
    "list": ("a list", "Write it like [a, b]."),
    "dict": ("a map", "Write it like {key: value}."),
    "model": ("a map", "Write it like {key: value}, with a space after each colon."),
    "bool": ("true or false", "Write one of those."),
    "float": ("a number", "Write it like 30 or 0.001, with no unit."),
}


@dataclass(frozen=True)
class Loaded:
    """A valid config, with the file that it came from."""

    config: Config
    document: Document

    @property
    def folder(self) -> Path:
        """What the config's paths are relative to."""
        return self.document.path.absolute().parent.resolve()

    def error(self, where: Where, message: str, remedy: str) -> ConfigError:
        return self.document.error(where, message, remedy)

    @contextmanager
    def blaming(self, *where: str | int) -> Iterator[None]:
        """Gives a rule's refusal the place in the file that caused it."""
        try:
            yield
        except ConfigError:
            raise
        except InputError as error:
            raise self.error(where, error.message, error.remedy) from error


def load_config(path: Path) -> Loaded:
    document = read_document(path)
    try:
        return Loaded(Config.model_validate(document.data), document)
    except ValidationError as error:
        raise _worded(document, error.errors()[0]) from None


def _worded(document: Document, error: ErrorDetails) -> ConfigError:
    where = _place_in_file(document, error)
    if error["type"] == PROBLEM:
        problem = error["ctx"]
        if problem["key"]:
            where = (*where, problem["key"])
        return document.error(where, problem["message"], problem["remedy"])
    if error["type"] == "missing":
        return document.error(where, "This key is required.", "Add it, with a value.")
    kind = error["type"].partition("_")[0]
    if kind in _EXPECTED:
        expected, remedy = _EXPECTED[kind]
        return document.error(where, f"This must be {expected}.", remedy)
    return document.error(where, f"{error['msg']}.", "Correct it.")


def _place_in_file(document: Document, error: ErrorDetails) -> Where:
    where: Where = ()
    for step in error["loc"]:
        if step in _NOT_KEYS:
            continue
        if isinstance(step, int) and (*where, step) not in document.lines:
            continue  # one value, written where a list may stand
        where = (*where, step)
    return where
