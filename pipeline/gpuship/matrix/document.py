"""Reads YAML as the text that was typed, and remembers the line of every key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gpuship.errors import ConfigError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000  # counted with aliases expanded
# Unquoted, these are YAML maps, but nobody means them so.
_PLACEHOLDERS = ("name", "version", "target", "os", "arch", "triple", "exe", "source", "build", "out", "root", "python")

Where = tuple[str | int, ...]


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Where, int] = field(default_factory=dict)

    def error(self, where: Where, message: str, remedy: str) -> ConfigError:
        known = next((where[:count] for count in range(len(where), 0, -1) if where[:count] in self.lines), None)
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in where).lstrip(".")
        place = f"{self.path}:{self.lines[known] if known else 1}"
        return ConfigError(f"{place}: {key}: {message}" if key else f"{place}: {message}", remedy)


def read_document(path: Path) -> Document:
    document = Document(path)
    root = _compose(path)
    if not isinstance(root, yaml.MappingNode):
        raise document.error((), "The file holds no settings.", "It needs `name`, `matrix` and `parts`.")
    document.data = _value(document, root, ())
    return document


def _compose(path: Path) -> yaml.Node | None:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"Cannot read {path}: {error.strerror}.", "Name the config with --config, or start one with `gpuship init`."
        ) from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_BYTES // 1024} KiB.", "Check that it is the config.")
    try:
        _refuse_deep_nesting(path, data)
        node: yaml.Node | None = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, data, error) from error
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not UTF-8 text: {str(error).splitlines()[0]}.", "Save it as UTF-8.") from error
    return node


def _refuse_deep_nesting(path: Path, data: bytes) -> None:
    depth = 0
    for event in yaml.parse(data, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ConfigError(f"{path} is nested more than {MAX_DEPTH} deep.", "Check that it is the config.")


def _syntax_error(path: Path, data: bytes, error: yaml.MarkedYAMLError) -> ConfigError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
    remedy = "Check the indentation, and put quotes around text that holds { } [ ] * : or #."
    if "'\\t'" in (error.problem or ""):
        remedy = "Use spaces, not tabs."
    elif data.lstrip().startswith(b"```"):
        remedy = "Remove the ``` lines around it."
    elif "\N{NO-BREAK SPACE}".encode() in data:
        remedy = "Replace its no-break spaces, which come from copying a web page, with plain ones."
    return ConfigError(f"{path}:{line}: This is not valid YAML: {error.problem}{began}.", remedy)


def _value(document: Document, node: yaml.Node, where: Where) -> Any:
    document.lines.setdefault(where, node.start_mark.line + 1)
    if len(where) > MAX_DEPTH or len(document.lines) > MAX_VALUES:
        raise document.error((), f"Its aliases expand past {MAX_VALUES} values or {MAX_DEPTH} levels.", "Use fewer.")
    if isinstance(node, yaml.SequenceNode):
        return [_value(document, item, (*where, index)) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _mapping(document, node, where)
    if "\0" in node.value:
        raise document.error(where, "Text cannot hold a NUL character.", "Remove it.")
    return None if getattr(node, "style", None) is None and node.value in ("", "~", "null") else node.value


def _mapping(document: Document, node: yaml.MappingNode, where: Where) -> Any:
    own: dict[str, Any] = {}
    for key_node, value_node in node.value:
        if not isinstance(key_node, yaml.ScalarNode):
            raise document.error(where, "A key must be plain text.", "Put quotes around text that holds braces.")
        key, first_line = key_node.value, document.lines.get((*where, key_node.value))
        document.lines[(*where, key)] = key_node.start_mark.line + 1
        if key in own:
            raise document.error((*where, key), f"This key is repeated; it is on line {first_line} too.", "Keep one.")
        own[key] = _value(document, value_node, (*where, key))
    if node.flow_style and list(own.values()) == [None]:
        (key,) = own
        if key in _PLACEHOLDERS or key.startswith(("parts.", "data.")) or key == "port":
            return f"{{{key}}}"
    merged = own.pop("<<", [])
    for inherited in merged if isinstance(merged, list) else [merged]:
        if not isinstance(inherited, dict):
            raise document.error((*where, "<<"), "Only maps can be merged.", "Name an anchor of a map.")
        own |= {key: value for key, value in inherited.items() if key not in own}
    return own
