"""Builds a part if its inputs changed."""

from contextlib import ExitStack
from dataclasses import replace

from gpuship import events
from gpuship.build.cache import CompileCache
from gpuship.build.collect import collect_files
from gpuship.build.inputs import portable_inputs
from gpuship.build.job import Job
from gpuship.build.registry import build_system_for
from gpuship.build.sources import Sources
from gpuship.errors import BuildError
from gpuship.host.digests import tree_digest
from gpuship.host.files import fresh_folder, read_record, write_atomically
from gpuship.records import codec
from gpuship.records.plan import PartBuild, Plan
from gpuship.records.work import Built, explain
from gpuship.toolchains.assemble import assemble, check_possible, identity
from gpuship.toolchains.toolbox import Toolbox
from gpuship.toolchains.toolchain import Request, Toolchain
from gpuship.work.budget import Budget


def check_buildable(part: PartBuild, toolbox: Toolbox) -> None:
    """Raises ToolchainError where this machine cannot have the part's compilers. Fetches nothing."""
    check_possible(_request(part), toolbox)


class Builder:
    def __init__(self, plan: Plan, toolbox: Toolbox, budget: Budget, cleanup: ExitStack) -> None:
        self.sources = Sources(plan, toolbox.lock)
        self._workspace = plan.workspace
        self._toolbox = toolbox
        self._budget = budget
        self._cache = CompileCache(plan.workspace.root, plan.cache, cleanup)
        self._toolchains: dict[str, Toolchain] = {}

    def toolchain(self, part: PartBuild) -> Toolchain:
        def read_source(endings: tuple[str, ...]) -> str:
            return self.sources.tree(part.recipe.source).text_of(endings)

        if part.id not in self._toolchains:
            request = replace(_request(part), read_source=read_source)
            self._toolchains[part.id] = assemble(request, self._toolbox)
        return self._toolchains[part.id]

    def local_inputs(self, part: PartBuild) -> dict[str, str]:
        """The inputs that only the machine which builds the part can know."""
        toolchains = [identity(self.toolchain(each)) for each in (*part.all_needs, part)]
        return {
            "the toolchain": codec.digest(toolchains),
            "a file's exec bit": self.sources.exec_bits(part.recipe.source),
        }

    def job(self, part: PartBuild) -> Job:
        tree = self.sources.tree(part.recipe.source)
        portable = {name: str(digest) for name, digest in portable_inputs(part, self.sources).items()}
        return Job(
            part=part,
            inputs=portable | self.local_inputs(part),
            tree=tree,
            source=tree.folder,
            workspace=self._workspace,
            toolchain=self.toolchain(part),
            budget=self._budget,
            cache=self._cache,
        )

    def build(self, part: PartBuild) -> Built:
        """The parts that it needs must have been built."""
        job = self.job(part)
        record = job.folder / "built.json"
        before = read_record(Built, record)
        why = explain(before.inputs if before else None, job.inputs)
        if before and not why and tree_digest(job.out) == before.tree:
            return before
        record.unlink(missing_ok=True)
        with events.step(events.Stage.BUILD, part.id, why or "its output was changed"):
            _run(job)
        built = Built(job.inputs, tree_digest(job.out))
        write_atomically(record, codec.dumps(built))
        return built


def _request(part: PartBuild) -> Request:
    system = build_system_for(part.recipe)
    return Request(
        platform=part.platform,
        tools=part.recipe.tools,
        libs=part.recipe.libs,
        programs=system.programs,
        last_steps=system.toolchain_steps,
        commands=part.recipe.run,
        loads=part.shipping.loads,
    )


def _run(job: Job) -> None:
    system = build_system_for(job.part.recipe)
    if system.writes_to_source:
        # Several targets are built at once, so each gets a copy.
        job = replace(job, source=job.tree.copy_to(job.folder / "source"))
    fresh_folder(job.out)
    write_atomically(job.log, b"")
    system.build(job)
    collect_files(job)
    if not any(path.is_file() for path in job.out.rglob("*")):
        raise BuildError(f"{job.part.id} built, but has no files to ship.", system.how_to_ship)
