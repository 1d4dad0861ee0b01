"""The config's JSON Schema and its reference tables, both made from the declaration in schema.py."""

import inspect
from collections.abc import Iterator
from typing import Any

from gpuship.matrix import schema
from gpuship.matrix.fields import Section

_SECTIONS: dict[str, type[Section]] = {
    "Top level": schema.Config,
    "`source`": schema.Source,
    "`matrix`": schema.Matrix,
    "`when`, `exclude`, `include`": schema.When,
    "`supports`": schema.Supports,
    "`supports.cuda-X.Y`": schema.CudaPromise,
    "`parts.NAME`": schema.Part,
    "`smoke`": schema.Test,
    "`smoke[].data.NAME`": schema.Data,
    "`smoke[].compare`": schema.Compare,
    "`smoke[].serve`": schema.Serve,
    "`publish`": schema.Publish,
    "`image`": schema.Image,
    "`sign`": schema.Sign,
    "`sign.authenticode`": schema.AuthenticodeKeys,
    "`allow`": schema.Allow,
    "`runners`": schema.Runners,
}


def json_schema() -> dict[str, Any]:
    document = schema.Config.model_json_schema()
    supports = document["$defs"]["Supports"]
    supports["patternProperties"] = {r"^cuda-\d+\.\d+$": supports["properties"].pop("cuda-X.Y")["additionalProperties"]}
    for section in _SECTIONS.values():
        if section.expand("short") != "short":
            document["$defs"][section.__name__]["type"] = ["object", "string", "array"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_as_typed(document), "title": "matrix.yaml"}


def reference_tables() -> str:
    return "\n".join(line for title, section in _SECTIONS.items() for line in _table(title, section))


def _as_typed(node: Any) -> Any:
    """An editor sees 2.28 as a number, ON as true, and one value where a list may stand."""
    if not isinstance(node, dict):
        return [_as_typed(item) for item in node] if isinstance(node, list) else node
    node = {key: _as_typed(value) for key, value in node.items() if key not in ("title", "default")}
    if node.get("type") == "array":
        items = node.pop("items")
        return {key: value for key, value in node.items() if key != "type"} | {
            "anyOf": [{"type": "array", "items": items}, items]
        }
    loose = {"string": ["string", "number", "boolean", "null"], "object": ["object", "null"]}
    return node | {"type": loose[node["type"]]} if node.get("type") in tuple(loose) else node


def _table(title: str, section: type[Section]) -> Iterator[str]:
    yield from (f"### {title}", "", inspect.cleandoc(section.__doc__ or ""), "", "| Key | Meaning |", "| --- | --- |")
    for name, field in section.model_fields.items():
        default = field.default
        plain = isinstance(default, str | int | float) or (isinstance(default, list) and default)
        shown = ", ".join(default) if isinstance(default, list) else str(default).replace("False", "false")
        note = " Required." if field.is_required() else f" Default: `{shown}`." if plain else ""
        yield f"| `{field.alias or name}` | {field.description}{note} |"
    yield ""
