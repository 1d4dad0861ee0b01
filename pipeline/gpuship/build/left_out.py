"""Which files of a source folder are not its source. One that a build reads all the same is an input by that."""

import functools
import os
import tarfile
from contextlib import suppress
from pathlib import Path

from gpuship.build import git
from gpuship.build.cache import ccache_folder
from gpuship.host.files import cache_home
from gpuship.records.plan import Plan

# gpuship shares build/ and dist/ with the project, which may keep its CMake files or its assets there.
OURS_IN_BUILD = (
    ".lock",
    ".lock.holder",
    "archives",
    "audit",
    "data",
    "images",
    "libraries",
    "logs",
    "parts",
    "runtime",
    "smoke",
    "sources",
    "unpacked",
)
OURS_IN_DIST = ("audits", "data", "evidence", "packs", "parts", "store", "published.sha256")
WRITTEN_BY_INIT = ("tasks.py", "noxfile.py", ".github")
SHARD_FOLDER = "gpuship-shard/"  # in the file that a shard saves

_LOG_ENDINGS = (".log", "nohup.out")
_TOOL_FOLDERS = {".git", ".hg", ".nox", ".tox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
# A folder that holds one of these is a virtual environment, a tool's cache, or an installed release.
_MARKS_OF_OUTPUT = ("pyvenv.cfg", "CACHEDIR.TAG", ".gpuship.json")


class LeftOut:
    def __init__(self, plan: Plan) -> None:
        workspace = plan.workspace
        self._root = workspace.root
        self.lock_file = plan.lock_file
        self.shared_folders = (workspace.build, workspace.dist)
        self.release_files = (plan.config, *(workspace.root / name for name in WRITTEN_BY_INIT))
        self._outputs = {plan.lock_file, Path(plan.publish.to), cache_home(), ccache_folder()}
        self._outputs |= {workspace.build / name for name in OURS_IN_BUILD}
        self._outputs |= {workspace.dist / name for name in OURS_IN_DIST}
        if plan.cache:
            self._outputs.add(Path(plan.cache))
        self._names = {path.name for path in (*self.shared_folders, *self.release_files, *self._outputs)}

    def __call__(self, path: Path) -> bool:
        return is_tools(path) or self._is_the_releases(path)

    def may_name_a_file(self, name: str) -> bool:
        """Whether a file of this name can be left out anywhere. Asking about each is most of a scan's time."""
        return name in _TOOL_FOLDERS or self._may_be_ours(name)

    def comes_with_a_run(self, path: Path) -> bool:
        """Whether a run of gpuship may make it, so that it says nothing about the project."""
        return self._may_be_ours(path.name) and (path in self.shared_folders or self.is_ours(path))

    def is_ours(self, path: Path) -> bool:
        """Whether gpuship wrote it, or it is a log of gpuship's run."""
        if path in self._outputs:
            return True
        if is_log(path):
            return path.parent == self._root and path.name not in self._tracked_logs
        if path.name.endswith(".tar"):
            return path.is_relative_to(self._root) and is_from_save(path)
        return False

    def finished_logs(self) -> list[Path]:
        """Those beside the config that this run does not write. A build may read one as it would any file."""
        logs = [path for path in sorted(self._root.iterdir()) if is_log(path) and self.is_ours(path)]
        being_written = logs_being_written() if logs else set()
        return [path for path in logs if path not in being_written]

    @functools.cached_property
    def _tracked_logs(self) -> set[str]:
        return set(git.tracked_files(self._root, *(f":(glob)*{ending}" for ending in _LOG_ENDINGS)))

    def _is_the_releases(self, path: Path) -> bool:
        return self._may_be_ours(path.name) and (path in self.release_files or self.comes_with_a_run(path))

    def _may_be_ours(self, name: str) -> bool:
        """By its name alone, since comparing whole paths is slow."""
        return name in self._names or name.endswith((*_LOG_ENDINGS, ".tar"))


def is_log(path: Path) -> bool:
    return path.name.endswith(_LOG_ENDINGS)


def logs_being_written() -> set[Path]:
    """Where this process's output goes, straight or through `tee`."""
    import psutil

    paths = set()
    for process in psutil.process_iter(["name"]):
        if process.pid == os.getpid() or process.info["name"] in ("tee", "tee.exe"):
            with suppress(psutil.Error):
                paths |= {Path(file.path) for file in process.open_files() if file.fd != 0}
    return paths


def is_tools(path: Path) -> bool:
    """Whether it is another tool's own folder."""
    if path.name in _TOOL_FOLDERS:
        return True
    try:
        names = set(os.listdir(path))  # noqa: PTH208 (a Path for each name would double the time)
    except OSError:  # a file, mostly
        return False
    # A folder where somebody once ran `cmake .` is still source.
    is_build_tree = {"CMakeCache.txt", "CMakeFiles"} <= names and "CMakeLists.txt" not in names
    return is_build_tree or not names.isdisjoint(_MARKS_OF_OUTPUT)


def is_from_save(path: Path) -> bool:
    if path.suffix != ".tar":
        return False
    first = first_in_tar(path)
    if first is None:
        return False
    return first == "" or first.startswith(("parts/", "evidence/", "audits/", SHARD_FOLDER))


def first_in_tar(path: Path) -> str | None:
    """The name of its first member, which is empty if it has none. None for a file that is no plain tar."""
    with suppress(OSError, tarfile.TarError), tarfile.open(path, "r:") as tar:
        first = tar.next()
        return first.name if first else ""
    return None
