"""Reads YAML as the text that was typed, and remembers the line of every key."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gpuship.errors import ConfigError
from gpuship.host.secrets import HIDDEN, without_keys
from gpuship.matrix.schema import AuthenticodeKeys, Sign

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000  # counted with aliases expanded
# Unquoted, {name} is a YAML map, but nobody means it so.
_PLACEHOLDER = re.compile(r"name|version|target|os|arch|triple|exe|source|build|out|root|python|port|(parts|data)\..*")
_NULLS = ("", "~", "null")
_SIGN = "sign"
_KEYS_UNDER_SIGN = {*Sign.model_fields, *AuthenticodeKeys.model_fields}
# Where PyYAML quotes a word of the file, which may be a password that starts with * & ! or %.
_QUOTED_WORD = re.compile(r"""(alias|anchor|handle) ['"].*['"]""")

Where = tuple[str | int, ...]  # the keys and list indexes that lead to a value


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Where, int] = field(default_factory=dict)

    def error(self, where: Where, message: str, remedy: str) -> ConfigError:
        if key := _dotted(_fit_to_show(where)):
            message = f"{key}: {message}"
        return ConfigError(f"{self.path}:{self._line_of(where)}: {without_keys(message)}", without_keys(remedy))

    def _line_of(self, where: Where) -> int:
        """A key that the file lacks gets the line of the nearest key above it."""
        while where:
            if where in self.lines:
                return self.lines[where]
            where = where[:-1]
        return 1


def read_document(path: Path) -> Document:
    document = Document(path)
    root = _compose(path, _read_bytes(path))
    if not isinstance(root, yaml.MappingNode):
        raise document.error((), "The file holds no settings.", "It needs `name`, `matrix` and `parts`.")
    document.data = _value(document, root, ())
    return document


def _fit_to_show(where: Where) -> Where:
    """YAML reads a piece of a pasted secret as a key, if there is a comma or a colon in it."""
    if where[:1] != (_SIGN,):
        return where
    steps = [step if isinstance(step, int) or step in _KEYS_UNDER_SIGN else HIDDEN for step in where[1:]]
    return (_SIGN, *steps)


def _dotted(where: Where) -> str:
    """As in smoke[2].run"""
    text = ""
    for step in where:
        if isinstance(step, int):
            text += f"[{step}]"
        else:
            text += f".{step}"
    return text.lstrip(".")


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}.", "Name the config with --config, or start one with `gpuship init`."
        ) from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES // 1024} KiB.", "Check that it is the config.")
    return data


def _compose(path: Path, data: bytes) -> yaml.Node | None:
    try:
        _refuse_deep_nesting(path, data)
        node: yaml.Node | None = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, data, error) from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not UTF-8 text: {str(error).splitlines()[0]}.", "Save it as UTF-8.") from error
    return node


def _refuse_deep_nesting(path: Path, data: bytes) -> None:
    """Composing recurses, and parsing does not."""
    depth = 0
    for event in yaml.parse(data, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise ConfigError(f"{path} is nested more than {MAX_DEPTH} deep.", "Check that it is the config.")


def _syntax_error(path: Path, data: bytes, error: yaml.MarkedYAMLError) -> ConfigError:
    line = 1
    if error.problem_mark:
        line = error.problem_mark.line + 1
    problem = _QUOTED_WORD.sub(r"\1", str(error.problem))
    if error.context_mark:
        context = _QUOTED_WORD.sub(r"\1", str(error.context))
        problem += f" ({context}, from line {error.context_mark.line + 1})"
    return ConfigError(f"{path}:{line}: This is not valid YAML: {problem}.", _syntax_remedy(data, error))


def _syntax_remedy(data: bytes, error: yaml.MarkedYAMLError) -> str:
    if "'\\t'" in (error.problem or ""):  # PyYAML names the character only in its message
        return "Use spaces, not tabs."
    if data.lstrip().startswith(b"```"):
        return "Remove the ``` lines around it."
    if "\N{NO-BREAK SPACE}".encode() in data:
        return "Replace its no-break spaces, which come from copying a web page, with plain ones."
    return "Check the indentation, and put quotes around text that holds { } [ ] * : or #."


def _value(document: Document, node: yaml.Node, where: Where) -> Any:
    document.lines.setdefault(where, node.start_mark.line + 1)
    if len(where) > MAX_DEPTH or len(document.lines) > MAX_VALUES:
        raise document.error((), f"Its aliases expand past {MAX_VALUES} values or {MAX_DEPTH} levels.", "Use fewer.")
    if isinstance(node, yaml.SequenceNode):
        return [_value(document, item, (*where, index)) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        entries = _entries(document, node, where)
        return _as_placeholder(node, entries) or _with_merged_maps(document, entries, where)
    if "\0" in node.value:
        raise document.error(where, "Text cannot hold a NUL character.", "Remove it.")
    is_unquoted = getattr(node, "style", None) is None
    if is_unquoted and node.value in _NULLS:
        return None
    return node.value


def _entries(document: Document, node: yaml.MappingNode, where: Where) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key_node, value_node in node.value:
        if not isinstance(key_node, yaml.ScalarNode):
            raise document.error(where, "A key must be plain text.", "Put quotes around text that holds braces.")
        key = key_node.value
        here = (*where, key)
        earlier_line = document.lines.get(here)
        document.lines[here] = key_node.start_mark.line + 1
        if key in entries:
            raise document.error(here, f"This key is repeated; it is on line {earlier_line} too.", "Keep one.")
        entries[key] = _value(document, value_node, here)
    return entries


def _as_placeholder(node: yaml.MappingNode, entries: dict[str, Any]) -> str | None:
    if not node.flow_style or len(entries) != 1:
        return None
    (key,) = entries
    if entries[key] is None and _PLACEHOLDER.fullmatch(key):
        return "{" + key + "}"
    return None


def _with_merged_maps(document: Document, entries: dict[str, Any], where: Where) -> dict[str, Any]:
    """YAML's `<<`. The map's own keys win, and then those of the first map that is merged."""
    merged = entries.pop("<<", [])
    if not isinstance(merged, list):
        merged = [merged]
    for other in merged:
        if not isinstance(other, dict):
            raise document.error((*where, "<<"), "Only maps can be merged.", "Name an anchor of a map.")
        for key, value in other.items():
            entries.setdefault(key, value)
    return entries
