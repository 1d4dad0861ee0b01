"""The matrix's combinations, and the selectors that pick among them."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from gpuship.compat.toolkits import family, toolkit_version
from gpuship.matrix.config import Loaded
from gpuship.matrix.document import Where
from gpuship.matrix.schema import Part, PartKeys, Test, TestKeys, When
from gpuship.toolchains import catalog

Keys = TypeVar("Keys", PartKeys, TestKeys)


class Cell(NamedTuple):
    os: str
    arch: str
    toolkit: str

    @property
    def id(self) -> str:
        return "-".join(self)


def expand_matrix(loaded: Loaded) -> list[Cell]:
    matrix = loaded.config.matrix
    cells = _product(matrix, matrix)
    for index, selector in enumerate(matrix.exclude):
        require_match(loaded, ("matrix", "exclude", index), selector, cells)
    cells = [cell for cell in cells if not any(matches(selector, cell) for selector in matrix.exclude)]
    # As in GitHub Actions, a matrix of only `include` is that list.
    if matrix.include and matrix.model_fields_set == {"include"}:
        cells = []
    cells += [cell for extra in matrix.include for cell in _product(extra, matrix)]
    if not cells or not matrix.model_fields_set:
        raise loaded.error(("matrix",), "The matrix is empty.", "Give it an os, a toolkit and an arch.")
    for cell in cells:
        if family(cell.toolkit).gpu == "nvidia" and not toolkit_version(cell.toolkit):
            raise loaded.error(("matrix", "toolkit"), "This toolkit needs a version.", "Write it like cuda-12.8.")
        with loaded.blaming("matrix"):
            catalog.check_supported(cell.os, cell.arch)
    return list(dict.fromkeys(cells))


def matches(when: When, cell: Cell) -> bool:
    return (
        cell.os in (when.os or [cell.os])
        and cell.arch in (when.arch or [cell.arch])
        and any(uses_toolkit(cell, toolkit) for toolkit in when.toolkit or [cell.toolkit])
    )


def uses_toolkit(cell: Cell, toolkit: str) -> bool:
    return toolkit in (cell.toolkit, family(cell.toolkit).name)


def require_match(loaded: Loaded, where: Where, when: When, cells: Sequence[Cell]) -> None:
    if not any(matches(when, cell) for cell in cells):
        known = ", ".join(cell.id for cell in cells)
        raise loaded.error(where, "This matches no target.", f"Correct or remove it. The matrix has: {known}.")


def check_selectors(loaded: Loaded, where: Where, section: Part | Test, cells: Sequence[Cell]) -> None:
    require_match(loaded, (*where, "when"), section.when, cells)
    selected = [cell for cell in cells if matches(section.when, cell)]
    for index in range(len(section.overrides)):
        require_match(loaded, (*where, "overrides", index, "when"), section.overrides[index].when, selected)


def overridden(section: Keys, overrides: Sequence[Keys], cell: Cell) -> Keys:
    """Maps merge, everything else replaces, and the last override wins."""
    for override in overrides:
        if matches(override.when, cell):
            given = {key: getattr(override, key) for key in override.model_fields_set - {"when"}}
            merged = {key: getattr(section, key) | value for key, value in given.items() if isinstance(value, dict)}
            section = section.model_copy(update=given | merged)
    return section


def _product(chosen: When, matrix: When) -> list[Cell]:
    axes = (chosen.os or matrix.os, chosen.arch or matrix.arch, chosen.toolkit or matrix.toolkit)
    return [Cell(*values) for values in itertools.product(*axes)]
