"""Resolves the config's parts for each target, so that targets share the builds that come out the same."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpuship.compat.names import sm
from gpuship.compat.tables import nearest, table
from gpuship.compat.toolkits import family, toolkit_version
from gpuship.matrix.cells import Cell, matches, overridden, uses_toolkit
from gpuship.matrix.config import Loaded
from gpuship.matrix.promises import Promised
from gpuship.matrix.schema import PartKeys
from gpuship.records import codec
from gpuship.records.machine import Arch, Os
from gpuship.records.plan import PartBuild, Platform, Recipe, Shipping, Source
from gpuship.records.settings import Authenticode
from gpuship.records.target import Compiler
from gpuship.records.text import fill, placeholders
from gpuship.toolchains import catalog


def parts_in(loaded: Loaded, cell: Cell) -> dict[str, PartKeys]:
    parts: dict[str, PartKeys] = {}
    for name, part in loaded.config.parts.items():
        keys = overridden(part, part.overrides, cell) if matches(part.when, cell) else None
        if keys and (keys.toolkit is None or uses_toolkit(cell, keys.toolkit)):
            parts[name] = keys
    return parts


def check_parts(loaded: Loaded, cells: Sequence[Cell]) -> None:
    used: set[str] = set()
    for cell in cells:
        parts, kind = parts_in(loaded, cell), family(cell.toolkit)
        used |= set(parts)
        if not parts:
            raise loaded.error(("parts",), f"No part is built for {cell.id}.", "Add one, or exclude that target.")
        if kind.gpu and not any(part.toolkit for part in parts.values()):
            remedy = f"Give the part that holds the GPU code `toolkit: {kind.name}`."
            raise loaded.error(("parts",), f"No part of {cell.id} is built with {kind.name}.", remedy)
        for name, part in parts.items():
            _check_part(loaded, name, part, parts, cell)
    for name in loaded.config.parts.keys() - used:
        raise loaded.error(("parts", name, "toolkit"), "This part is in no target.", "Add its toolkit to the matrix.")


def _check_part(loaded: Loaded, name: str, part: PartKeys, parts: Mapping[str, PartKeys], cell: Cell) -> None:
    for key in ("compiler", "split"):
        is_cuda = any((each.toolkit or "").startswith("cuda") for each in _variants(loaded, name))
        if getattr(part, key) and not is_cuda:
            raise loaded.error(("parts", name, key), "This is for CUDA parts.", "Remove it, or add `toolkit: cuda`.")
    if part.run and (part.cmake or part.cmake_targets):
        raise loaded.error(("parts", name, "run"), "A part is built by `run` or by CMake.", "Make it two parts.")
    for need in part.needs:
        if need not in loaded.config.parts:
            raise loaded.error(
                ("parts", name, "needs"), f"No part is called {need}.", nearest(need, loaded.config.parts)
            )
        if need not in parts:
            remedy = "Give both parts the same `when` and `toolkit`, or set `needs` in an override."
            raise loaded.error(("parts", name, "needs"), f"{need} is not built for {cell.id}.", remedy)


def _variants(loaded: Loaded, name: str) -> list[PartKeys]:
    return [loaded.config.parts[name], *loaded.config.parts[name].overrides]


class PartResolver:
    def __init__(self, loaded: Loaded, cells: Sequence[Cell]) -> None:
        self._loaded = loaded
        self._cells = cells
        self._shared: dict[str, PartBuild] = {}

    def builds(self, promised: Promised, values: Mapping[str, str]) -> tuple[PartBuild, ...]:
        parts = parts_in(self._loaded, promised.cell)
        done: dict[str, PartBuild] = {}

        def resolve(name: str, waiting: tuple[str, ...]) -> PartBuild:
            if name in waiting:
                cycle = " → ".join((*waiting, name))
                raise self._loaded.error(("parts", name, "needs"), f"Parts need each other: {cycle}.", "Remove one.")
            if name not in done:
                needs = tuple(resolve(need, (*waiting, name)) for need in parts[name].needs)
                done[name] = self._share(self._build(name, parts[name], needs, promised, values), promised)
            return done[name]

        return tuple(resolve(name, ()) for name in parts)

    def _share(self, build: PartBuild, promised: Promised) -> PartBuild:
        """The same build gets the same id. One that differs by target is named for its first target."""
        key = codec.digest(build)
        if key not in self._shared:
            taken = any(other.id == build.id for other in self._shared.values())
            self._shared[key] = (
                replace(build, id=f"{build.name}-{promised.target.id}-{len(self._shared)}") if taken else build
            )
        return self._shared[key]

    def _build(
        self, name: str, part: PartKeys, needs: tuple[PartBuild, ...], promised: Promised, values: Mapping[str, str]
    ) -> PartBuild:
        platform = self._platform(part, promised)
        if catalog.names_rust(part.tools) or any(command[0] == "cargo" for command in part.run):
            triple = catalog.rust_triple(platform.os, platform.arch, () if platform.system else part.tools)
            values = {**values, "triple": triple}
        label = [name, platform.os, platform.arch]
        label += [platform.toolkit] if platform.toolkit != "cpu" else []
        label += [f"sm{sm(platform.sass[0])}"] if part.split and platform.sass else []
        build = PartBuild(
            "-".join(label), name, platform, self._recipe(part, values), self._shipping(part, promised, values), needs
        )
        self._check_placeholders(build)
        return build

    def _platform(self, part: PartKeys, promised: Promised) -> Platform:
        cell, supports = promised.cell, promised.target.supports
        versions = [toolkit_version(other.toolkit) for other in self._cells if other[:2] == cell[:2]]
        accepted = [table("cuda")["toolkits"][version]["gcc"] for version in versions if version]
        gcc = min([catalog.PREFERRED_GCC[cell.arch], *accepted]) if cell.os == "linux" else None
        system = self._loaded.config.toolchains == "system"
        platform = Platform(Os(cell.os), Arch(cell.arch), "cpu", supports.glibc, supports.cpu, gcc=gcc, system=system)
        if part.toolkit is None:
            return platform
        code = promised if part.split else promised.whole or promised
        compiler = Compiler(part.compiler) if part.compiler and cell.os == "windows" and code.sass else None
        return replace(platform, toolkit=cell.toolkit, sass=code.sass, ptx=code.ptx, compiler=compiler)

    def _recipe(self, part: PartKeys, values: Mapping[str, str]) -> Recipe:
        def each(texts: Sequence[str]) -> tuple[str, ...]:
            return tuple(fill(text, values) for text in texts)

        source = (part.source or self._loaded.config.source).model_dump(exclude_none=True)
        return Recipe(
            source=Source(**{key: fill(text, values) for key, text in source.items()}),
            dir=fill(part.dir, values),
            cmake={key: fill(text, values) for key, text in part.cmake.items()},
            cmake_targets=each(part.cmake_targets),
            run=tuple(each(command) for command in part.run),
            env={key: fill(text, values) for key, text in part.env.items()},
            tools=each(part.tools),
            libs=each(part.libs),
            files={fill(folder, values): each(globs) for folder, globs in part.files.items()},
        )

    def _shipping(self, part: PartKeys, promised: Promised, values: Mapping[str, str]) -> Shipping:
        config, signing = self._loaded.config, self._loaded.config.sign.authenticode
        # A toolkit's own `provides` must not split a base that several toolkits share.
        provides = tuple(
            library
            for library in promised.target.supports.provides
            if part.toolkit or library in config.supports.provides
        )
        authenticode = None
        if signing and promised.cell.os == "windows":
            authenticode = Authenticode(signing.key, signing.password, signing.timestamp, tuple(signing.command))
        other_os = ".so" if promised.cell.os == "windows" else ".dll"
        loads = tuple(fill(name, values) for name in part.loads if other_os not in name.lower())
        ship = tuple(fill(glob, values) for glob in part.ship)
        return Shipping(config.name, ship, loads, provides, part.optional, authenticode)

    def _check_placeholders(self, build: PartBuild) -> None:
        known = [f"parts.{need.name}" for need in build.all_needs]
        for name in placeholders(codec.dumps(build.recipe).decode()):
            if name.startswith("parts.") and name not in known:
                remedy = f"Add {name.removeprefix('parts.')} to this part's `needs`."
                raise self._loaded.error(("parts", build.name), f"{{{name}}} is not a part that it needs.", remedy)
