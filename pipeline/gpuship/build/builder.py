"""Builds a part if its inputs changed."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship import events
from gpuship.build.cache import CompileCache, Handover
from gpuship.build.inputs import portable_inputs
from gpuship.build.reads import ReadChecker
from gpuship.build.registry import build_system_for
from gpuship.build.shards.results import Delivered
from gpuship.build.sources import Sources
from gpuship.build.system import BuildSystem
from gpuship.build.words import remembered_words
from gpuship.host.digests import tree_digest
from gpuship.host.files import read_record, remove, write_atomically
from gpuship.records import codec
from gpuship.records.plan import PartBuild, Plan
from gpuship.records.settings import Workspace
from gpuship.records.work import Built, explain
from gpuship.toolchains.assemble import ask_build_tools, assemble, check_possible, identity
from gpuship.toolchains.toolbox import Toolbox
from gpuship.toolchains.toolchain import Request, Toolchain
from gpuship.work.budget import Budget

if TYPE_CHECKING:
    from gpuship.build.attempt import Attempt


def check_buildable(part: PartBuild, toolbox: Toolbox, workspace: Workspace) -> None:
    """Raises ToolchainError where this machine cannot have the part's compilers. Fetches nothing, not even a source."""

    def has_file(name: str) -> bool:
        folder = part.recipe.source.folder
        return folder is not None and (workspace.root / folder / part.recipe.dir / name).is_file()

    check_possible(_request(part, build_system_for(part.recipe, has_file)), toolbox)


class Builder:
    def __init__(self, plan: Plan, toolbox: Toolbox, budget: Budget, cleanup: ExitStack) -> None:
        self.delivered = Delivered(cleanup)
        self.sources = Sources(plan, toolbox.lock)
        self.checker = ReadChecker(plan.workspace.root, plan.version, self.sources.left_out)
        self._workspace = plan.workspace
        self._toolbox = toolbox
        self._budget = budget
        self._cache = CompileCache(plan.workspace.root, plan.cache, cleanup)
        self._toolchains: dict[str, Toolchain] = {}

    def toolchain(self, part: PartBuild) -> Toolchain:
        toolchain = self._assembled(part)
        ask_build_tools(toolchain)
        return toolchain

    def local_inputs(self, part: PartBuild) -> dict[str, str]:
        """The inputs that only the machine which builds the part can know."""
        toolchains = [identity(self._assembled(each)) for each in (*part.all_needs, part)]
        return {
            "the toolchain": codec.digest(toolchains),
            "a file's mode": self.sources.kinds(part.recipe.source),
            "the project's folder": codec.digest(self._workspace.root),
        }

    def shared_inputs(self, part: PartBuild) -> dict[str, str]:
        """Those that a part's shards must have in common with its last job."""
        return self._portable_inputs(part) | {"the toolchain": identity(self._assembled(part))}

    def last_build(self, part: PartBuild) -> Built | None:
        return read_record(Built, self._record_path(part))

    def why_outdated(self, part: PartBuild, before: Built | None) -> str:
        """Empty if a clean build would give what it gave last time. That holds only if it does for its needs."""
        if before is None:
            return explain(None, {})
        return explain(before.inputs, self._inputs(part)) or self.checker.why_changed(before.reads)

    def build(self, part: PartBuild) -> Built:
        """The parts that it needs must have been built."""
        out = self._workspace.out(part.id)
        before = self.last_build(part)
        why = self.why_outdated(part, before)
        if before and not why and tree_digest(out) == before.tree:
            return before
        return self._build_anew(part, why or "its output was changed")

    def attempt(self, part: PartBuild) -> "Attempt":
        from gpuship.build.attempt import Attempt

        return Attempt(
            part=part,
            tree=self.sources.tree(part.recipe.source),
            system=self._system(part),
            toolchain=self.toolchain(part),
            workspace=self._workspace,
            left_out=self.sources.left_out,
            budget=self._budget,
            cache=self._cache,
            checker=self.checker,
            handover=Handover(received=self.delivered.entries_for(part)),
        )

    def _build_anew(self, part: PartBuild, why: str) -> Built:
        from gpuship.build.effort import effort
        from gpuship.build.observing.observer import why_unobserved
        from gpuship.build.shards import history, shortfalls

        inputs = self._inputs(part)
        remove(self._record_path(part))
        shards = self.delivered.shards_of(part)
        if self.delivered.were_asked_for:
            shortfalls.warn_of_missing(part, shards)
        with events.step(events.Stage.BUILD, part.id, why):
            reads = self.attempt(part).run()
        here = history.of_last_build(self._workspace.part(part.id))
        if shards:
            shortfalls.warn_of_compiled(part, shards, here, self.shared_inputs(part))
        history.remember(part, [*(shard.history for shard in shards), here])
        for line in effort(self._workspace.part(part.id)):
            events.detail(line)
        if not reads.is_whole:
            reason = why_unobserved() or "it runs a program that cannot be traced"
            events.note(f"{part.id} is built on every run, since gpuship cannot see what it reads: {reason}.")
        built = Built(inputs, tree_digest(self._workspace.out(part.id)), reads)
        write_atomically(self._record_path(part), codec.dumps(built))
        return built

    def _assembled(self, part: PartBuild) -> Toolchain:
        def read_source(endings: tuple[str, ...]) -> str:
            return self.sources.tree(part.recipe.source).text_of(endings)

        def read_file(name: str) -> bytes | None:
            return self.sources.tree(part.recipe.source).read(f"{part.recipe.dir}/{name}")

        def remembered(search: Callable[[], frozenset[str]]) -> frozenset[str]:
            source = part.recipe.source
            memo = self._workspace.build / "sources" / f"{codec.digest(source)[:12]}.words.json"
            return remembered_words(self.sources.tree(source), memo, search)

        if part.id not in self._toolchains:
            request = replace(
                _request(part, self._system(part)),
                read_source=read_source,
                read_file=read_file,
                remembered=remembered,
                project_folder=self._workspace.root,
                source_folder=(self._workspace.root / (part.recipe.source.folder or ".")).resolve(),
            )
            self._toolchains[part.id] = assemble(request, self._toolbox)
        return self._toolchains[part.id]

    def _system(self, part: PartBuild) -> BuildSystem:
        def has_file(name: str) -> bool:
            return self.sources.tree(part.recipe.source).has_file(f"{part.recipe.dir}/{name}")

        return build_system_for(part.recipe, has_file)

    def _portable_inputs(self, part: PartBuild) -> dict[str, str]:
        return {name: str(digest) for name, digest in portable_inputs(part, self.sources).items()}

    def _inputs(self, part: PartBuild) -> dict[str, str]:
        inputs = self._portable_inputs(part)
        for need in part.all_needs:
            built = self.last_build(need)
            inputs[f"what {need.name} built"] = built.tree if built else ""
        return inputs | self.local_inputs(part)

    def _record_path(self, part: PartBuild) -> Path:
        return self._workspace.part(part.id) / "built.json"


def _request(part: PartBuild, system: BuildSystem) -> Request:
    recipe = part.recipe
    variables = (*recipe.env.values(), *recipe.cmake.values(), *(recipe.meson or {}).values())
    return Request(
        platform=part.platform,
        tools=recipe.tools,
        libs=recipe.libs,
        wheel=recipe.wheel,
        programs=system.programs,
        packages=system.packages,
        last_steps=system.toolchain_steps,
        commands=(*recipe.run, variables),
        loads=part.shipping.loads,
    )
