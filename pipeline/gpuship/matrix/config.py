"""Validates matrix.yaml, and words each mistake with its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gpuship.errors import ConfigError, InputError
from gpuship.matrix.document import Document, Where, read_document
from gpuship.matrix.schema import Config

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
    config: Config
    document: Document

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
    where: Where = ()
    for step in error["loc"]:
        # One value written where a list may stand has no index in the file.
        if step not in ("cuda-X.Y", "[key]") and (isinstance(step, str) or (*where, step) in document.lines):
            where += (step,)
    if error["type"] == "gpuship":
        context = error["ctx"]
        where += (context["key"],) if context["key"] else ()
        return document.error(where, context["message"], context["remedy"])
    if error["type"] == "missing":
        return document.error(where, "This key is required.", "Add it, with a value.")
    if expected := _EXPECTED.get(error["type"].partition("_")[0]):
        return document.error(where, f"This must be {expected[0]}.", expected[1])
    return document.error(where, f"{error['msg']}.", "Correct it.")
