"""Builds a part if its inputs changed, reusing its build folder only where Ninja can be trusted with it."""

import json
import os
import shutil
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from gpuship import events
from gpuship.build import cmake
from gpuship.build.collect import collect_files
from gpuship.build.inputs import portable_inputs
from gpuship.build.job import Job
from gpuship.build.sources import Sources, SourceTree, is_cmake, named_cuda_libraries
from gpuship.compat.libraries import family_of
from gpuship.errors import BuildError
from gpuship.host.digests import tree_digest
from gpuship.host.files import fresh_folder, read_record, write_atomically
from gpuship.records import codec
from gpuship.records.plan import PartBuild, Plan
from gpuship.records.work import Built, explain
from gpuship.toolchains.assemble import assemble, identity
from gpuship.toolchains.toolbox import Toolbox
from gpuship.toolchains.toolchain import Request, Toolchain
from gpuship.work.budget import Budget


class Builder:
    def __init__(self, plan: Plan, toolbox: Toolbox, budget: Budget, cleanup: ExitStack) -> None:
        self.sources = Sources(plan, toolbox.lock)
        self._plan, self._toolbox, self._budget, self._cleanup = plan, toolbox, budget, cleanup
        self._toolchains: dict[str, Toolchain] = {}
        self._remote: str | None = None
        self._mutex = threading.Lock()

    def toolchain(self, part: PartBuild) -> Toolchain:
        if part.id not in self._toolchains:
            recipe = part.recipe
            request = Request(part.platform, recipe.tools, recipe.libs, not recipe.run, self._cuda_libraries(part))
            self._toolchains[part.id] = assemble(request, self._toolbox)
        return self._toolchains[part.id]

    def local_inputs(self, part: PartBuild) -> dict[str, str]:
        own = part.recipe.source.folder is not None
        return {
            "the toolchain": codec.digest([identity(self.toolchain(each)) for each in (*part.all_needs, part)]),
            "a file's exec bit": self.sources.tree(part.recipe.source).modes if own else "",
        }

    def build(self, part: PartBuild) -> Built:
        """The parts that it needs must have been built."""
        folder, tree = self._plan.workspace.part(part.id), self.sources.tree(part.recipe.source)
        inputs = {name: str(digest) for name, digest in portable_inputs(part, self.sources).items()}
        inputs |= self.local_inputs(part)
        before = read_record(Built, folder / "built.json")
        why = explain(before.inputs if before else None, inputs)
        out = self._plan.workspace.out(part.id)
        if before and not why and tree_digest(out) == before.tree:
            return before
        (folder / "built.json").unlink(missing_ok=True)
        with events.step(events.Stage.BUILD, part.id, why or "its output was changed"):
            self._run(part, tree, inputs)
        built = Built(inputs, tree_digest(out))
        write_atomically(folder / "built.json", codec.dumps(built))
        return built

    def _run(self, part: PartBuild, tree: SourceTree, inputs: Mapping[str, str]) -> None:
        folder = self._plan.workspace.part(part.id)
        # Commands write where they run, and several targets run at once, so each gets a copy.
        source = tree.copy_to(folder / "source") if part.recipe.run else tree.folder
        job = Job(part, self._plan.workspace, self.toolchain(part), self._budget, source)
        fresh_folder(job.out)
        write_atomically(job.log, b"")
        if part.recipe.run:
            self._run_commands(job)
        else:
            _prepare_build_folder(job, tree, inputs)
            ccache = shutil.which("ccache", path=job.toolchain.search_path)
            if ccache is None:
                events.note(f"{part.id} is built without a compile cache, since ccache is not on PATH.")
            cmake.build_with_cmake(job, Path(ccache) if ccache else None, self._cache_env(job))
        collect_files(job)
        if not any(path.is_file() for path in job.out.rglob("*")):
            how = "Write to {out}" if part.recipe.run else "Add install() rules to the CMake project"
            raise BuildError(f"{part.id} built, but has no files to ship.", f"{how}, or name them in `files`.")

    def _run_commands(self, job: Job) -> None:
        fresh_folder(job.build)
        cwd = job.source / job.part.recipe.dir
        if not cwd.is_dir():
            raise BuildError(f"The source of {job.part.id} has no folder {job.part.recipe.dir}.", "Correct `dir`.")
        flags = cmake.flag_variables(job) | job.toolchain.run_env | {"CARGO_TARGET_DIR": str(job.build)}
        with self._budget.parallel(joins=False) as jobs:
            for command in job.part.recipe.run:
                job.run([job.fill(word) for word in command], cwd, jobs | job.own_env(flags))

    def _cache_env(self, job: Job) -> dict[str, str]:
        from gpuship.build.cache import ccache_env, shared_cache

        with self._mutex:
            if self._plan.cache and self._remote is None:
                self._remote = self._cleanup.enter_context(shared_cache(self._plan.cache))
        root = self._plan.workspace.root
        base = Path(os.path.commonpath([root, job.source])) if root.drive == job.source.drive else root
        # Under the file system's root, the toolchain's own headers would get paths that depend on the checkout's.
        return ccache_env(root if base == base.parent else base, identity(job.toolchain), self._remote)

    def _cuda_libraries(self, part: PartBuild) -> tuple[str, ...]:
        if not part.platform.sass:
            return ()
        named = named_cuda_libraries(json.dumps(part.recipe.run)) + self.sources.tree(part.recipe.source).cuda_libraries
        return named + tuple(family.name for family in map(family_of, part.shipping.loads) if family)


def _prepare_build_folder(job: Job, tree: SourceTree, inputs: Mapping[str, str]) -> None:
    """Ninja goes by file times, and CMake keeps old settings and outputs. ccache makes starting over cheap."""
    state = job.build.with_name("seen.json")
    settings = {**inputs, "the source": str(job.build)}
    before = json.loads(state.read_bytes()) if state.exists() and job.build.is_dir() else {"settings": {}, "files": {}}
    changed = [name for name, digest in tree.files.items() if before["files"].get(name) != digest]
    last_run = max((path.stat().st_mtime_ns for path in (state, job.build / ".ninja_log") if path.exists()), default=0)
    trusted = before["settings"] == settings and before["files"].keys() == tree.files.keys()
    if not trusted or any(is_cmake(name) or (tree.folder / name).lstat().st_mtime_ns <= last_run for name in changed):
        state.unlink(missing_ok=True)
        fresh_folder(job.build)
    write_atomically(state, json.dumps({"settings": settings, "files": tree.files}).encode())
