"""Records to and from JSON. Readers ignore unknown keys, so a format can grow."""

import dataclasses
import functools
import hashlib
import json
import types
import typing
from collections.abc import Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any, TypeVar, cast

T = TypeVar("T")
_hints = functools.cache(typing.get_type_hints)


def to_json(value: object) -> Any:
    if type(value) in (str, int):  # first, since a source is thousands of them
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, PurePath):
        return value.as_posix()
    return value


def dumps(value: object) -> bytes:
    return json.dumps(to_json(value), indent=2).encode() + b"\n"


def digest(value: object) -> str:
    """SHA-256 of a record or plain data, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(to_json(value), sort_keys=True).encode()).hexdigest()


def loads(kind: type[T], data: bytes) -> T:
    """Raises ValueError, naming the key, where `data` does not hold a `kind`."""
    try:
        return from_json(kind, json.loads(data))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def from_json(kind: type[T], value: object) -> T:
    return cast(T, _convert(kind, value, kind.__name__.lower()))


def _convert(kind: Any, value: Any, where: str) -> Any:
    if type(value) is kind:
        return value
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _first_that_fits(arguments, value, where)
    if origin is tuple and isinstance(value, list):
        return tuple(_convert(arguments[0], item, f"{where}[{index}]") for index, item in enumerate(value))
    if origin in (dict, Mapping) and isinstance(value, dict):
        return {key: _convert(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _record(kind, value, where)
    if origin is None and issubclass(kind, Enum) and isinstance(value, str):
        return _member(kind, value, where)
    if kind is float and type(value) is int:
        return value
    raise ValueError(f"{where} has the wrong type")


def _first_that_fits(kinds: tuple[Any, ...], value: Any, where: str) -> Any:
    """So `Os | str` gives a member for a known name, and the text for any other."""
    failures = []
    for kind in kinds:
        try:
            return _convert(kind, value, where)
        except ValueError as failure:
            failures.append(failure)
    raise failures[0]


def _member(kind: type[Enum], value: str, where: str) -> Enum:
    try:
        return kind(value)
    except ValueError:
        raise ValueError(f"{where} has the unknown value {value!r}") from None


def _record(kind: Any, value: dict[str, Any], where: str) -> Any:
    known = {key: _convert(hint, value[key], f"{where}.{key}") for key, hint in _hints(kind).items() if key in value}
    for field in dataclasses.fields(kind):
        is_required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        if is_required and field.name not in known:
            raise ValueError(f"{where}.{field.name} is missing")
    return kind(**known)
