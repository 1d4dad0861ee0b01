"""Resolves the config's smoke tests for each target."""

import re
from collections.abc import Mapping, Sequence

from gpuship.compat.tables import nearest
from gpuship.compat.toolkits import family
from gpuship.matrix import schema
from gpuship.matrix.cells import Cell, matches, overridden
from gpuship.matrix.config import Loaded
from gpuship.matrix.schema import TestKeys
from gpuship.records import codec
from gpuship.records.smoke import Compare, DataFile, Serve, SmokeTest
from gpuship.records.text import fill, placeholders

_GPU = {"true": "required", "yes": "required", "on": "required", "hidden": "hidden"}


def tests_for(loaded: Loaded, cell: Cell, parts: Sequence[str], values: Mapping[str, str]) -> tuple[SmokeTest, ...]:
    tests: dict[str, SmokeTest] = {}
    for index, section in enumerate(loaded.config.smoke):
        keys: TestKeys = overridden(section, section.overrides, cell)
        test = _resolve(keys, parts, values)
        _check(loaded, index, keys, test)
        if matches(section.when, cell) and (test.gpu == "any" or family(cell.toolkit).gpu):
            if not test.run:
                raise loaded.error(("smoke", index, "run"), "This key is required.", "Give the command to run.")
            if test.name in tests:
                raise loaded.error(("smoke", index, "name"), f"Two tests are called {test.name!r}.", "Rename one.")
            tests[test.name] = test
    return tuple(tests.values())


def _resolve(keys: TestKeys, parts: Sequence[str], values: Mapping[str, str]) -> SmokeTest:
    escaped = {name: re.escape(value) for name, value in values.items()}

    def words(command: Sequence[str]) -> tuple[str, ...]:
        return tuple(fill(word, values) for word in command)

    compare, serve = keys.compare, keys.serve
    return SmokeTest(
        name=keys.name or " ".join(keys.run),
        run=words(keys.run),
        expect=keys.expect and fill(keys.expect, values),
        match=keys.match and fill(keys.match, escaped),
        exit=None if keys.exit == "nonzero" else int(keys.exit),
        env={name: fill(text, values) for name, text in keys.env.items()},
        cwd=keys.cwd and fill(keys.cwd, values),
        timeout=keys.timeout,
        without=tuple(part for part in keys.without if part in parts),
        data={
            name: DataFile(data.path and fill(data.path, values), data.url, data.sha256)
            for name, data in keys.data.items()
        },
        gpu=_GPU.get(keys.gpu, "any"),
        compare=_compare(compare, words(compare.run)) if compare else None,
        serve=Serve(words(serve.run), serve.ready) if serve else None,
        images=words(keys.images),
        bare=keys.bare,
    )


def _compare(keys: schema.Compare, run: tuple[str, ...]) -> Compare:
    return Compare(run, keys.values, keys.tolerance, keys.rate, keys.min_speedup)


def _check(loaded: Loaded, index: int, keys: TestKeys, test: SmokeTest) -> None:
    for part in keys.without:
        if part not in loaded.config.parts:
            hint = nearest(part, loaded.config.parts)
            raise loaded.error(("smoke", index, "without"), f"No part is called {part}.", hint)
    if test.compare and test.gpu != "required":
        raise loaded.error(("smoke", index, "compare"), "This is for GPU tests.", "Add `gpu: true`.")
    known = [f"data.{name}" for name in test.data]
    for name in placeholders(codec.dumps([test.run, test.env, test.cwd, test.compare, test.serve]).decode()):
        if name.startswith("data.") and name not in known:
            raise loaded.error(
                ("smoke", index, "run"), f"{{{name}}} is not in the test's `data`.", nearest(name, known)
            )
