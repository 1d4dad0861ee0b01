"""A part's source: where it is, and the digest of each of its files."""

import functools
import os
import re
import shutil
import threading
import urllib.parse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.compat import libraries
from gpuship.errors import ConfigError
from gpuship.host.digests import file_digests
from gpuship.host.files import fresh_folder, locked, remove_tree
from gpuship.records import codec
from gpuship.records.plan import Plan, Source
from gpuship.toolchains.lock import Lock

_TOOL_FOLDERS = {".git", ".hg", ".nox", ".tox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


@dataclass(frozen=True)
class SourceTree:
    folder: Path
    files: dict[str, str]  # name: digest

    @functools.cached_property
    def digest(self) -> str:
        return codec.digest(self.files)

    @functools.cached_property
    def modes(self) -> str:
        return codec.digest(sorted(name for name in self.files if os.access(f"{self.folder}/{name}", os.X_OK)))

    @functools.cached_property
    def cuda_libraries(self) -> tuple[str, ...]:
        """NVIDIA's libraries that it uses, so that they are fetched unasked."""
        names = (name for name in self.files if is_cmake(name) or name.endswith(".cu"))
        paths = filter(Path.is_file, (self.folder / name for name in names))
        return named_cuda_libraries("".join(path.read_text(errors="replace") for path in paths))

    def copy_to(self, folder: Path) -> Path:
        fresh_folder(folder)
        for name in self.files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            inside = Path(os.path.realpath(self.folder / name)).is_relative_to(self.folder)
            shutil.copy(self.folder / name, folder / name, follow_symlinks=not inside and (self.folder / name).exists())
        return folder


def is_cmake(name: str) -> bool:
    return name.endswith(("CMakeLists.txt", ".cmake"))


def named_cuda_libraries(text: str) -> tuple[str, ...]:
    """Those that CMake or a command links. NVML is opened at run time, so only its header shows it."""
    code = re.sub(r"(?m)^\s*#(?!\s*include).*", "", text).replace("<nvml.h>", "CUDA::nvml")
    names = ("nvml", *(family.name for family in libraries.families() if family.conda))
    linked = " ".join(re.findall(r'(?:CUDA::|[\s"]-l)(\w+)', code)).lower().split()
    return tuple(name for name in names if any(word.startswith(name) for word in linked))


class Sources:
    """Reads each source once in a run."""

    def __init__(self, plan: Plan, lock: Lock) -> None:
        self._plan, self._lock = plan, lock
        self._trees: dict[Source, SourceTree] = {}
        self._absent: set[Source] = set()
        self._mutex = threading.Lock()
        root = plan.config.parent
        others = [plan.publish.to, plan.cache or plan.workspace.dist]
        self._not_source = {plan.config, plan.lock_file, plan.workspace.build, plan.workspace.dist, *map(Path, others)}
        self._not_source |= {root / name for name in ("tasks.py", "noxfile.py", ".github")}

    def digest(self, source: Source) -> str | None:
        """Needs no download. None where the folder did not travel to this machine."""
        if source.folder is None:
            return codec.digest(source)
        if source in self._absent or not self._folder(source.folder).is_dir():
            return None
        return self.tree(source).digest

    def top_names(self, source: Source) -> tuple[str, ...]:
        """What shows that a source folder is on a machine. Tests' data does not, since it may be brought alone."""
        if source.folder is None:
            return ()
        tree = self.tree(source)
        tests = [test for planned in self._plan.targets for test in planned.tests]
        data = [self._folder(file.path) for test in tests for file in test.data.values() if file.path]
        names = {name.partition("/")[0] for name in tree.files}
        return tuple(sorted(name for name in names if not any(d.is_relative_to(tree.folder / name) for d in data)))

    def note_if_absent(self, source: Source, top_names: Sequence[str]) -> None:
        """The default source is the config's folder, which exists even where only the config was brought."""
        if source.folder is None or not top_names:
            return
        folder = self._folder(source.folder)
        if not any((folder / name).exists() for name in top_names):
            self._absent.add(source)

    def tree(self, source: Source) -> SourceTree:
        with self._mutex:
            if source not in self._trees:
                folder = self._download(source) if source.folder is None else self._folder(source.folder)
                if not folder.is_dir():
                    raise ConfigError(
                        f"The source {folder} is not a folder.", f"Check `source` in {self._plan.config}."
                    )
                memo = self._plan.workspace.build / "sources" / f"{codec.digest(source)[:12]}.json"
                self._trees[source] = SourceTree(folder, file_digests(folder, memo, self._is_not_source))
            return self._trees[source]

    def _folder(self, path: str) -> Path:
        return (self._plan.config.parent / path).resolve()

    def _is_not_source(self, path: Path) -> bool:
        if path.name in _TOOL_FOLDERS or path in self._not_source:
            return True
        if path.suffix == ".tar" and path.parent == self._plan.config.parent:  # from --save
            return True
        # A virtual environment, somebody's own build tree, or an installed release.
        marks = ("pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG", ".gpuship.json")
        return path.is_dir() and any((path / mark).exists() for mark in marks)

    def _download(self, source: Source) -> Path:
        folder = self._plan.workspace.build / "sources" / codec.digest(source)[:12]
        with locked(folder.with_suffix(".lock")):
            if not folder.is_dir():
                partial = folder.with_suffix(".partial")
                unpack(self._archive(source), fresh_folder(partial))
                top = list(partial.iterdir())
                (top[0] if len(top) == 1 and top[0].is_dir() else partial).rename(folder)
                remove_tree(partial)
        return folder

    def _archive(self, source: Source) -> Path:
        from gpuship.host.download import cached_download
        from gpuship.toolchains import pypi

        if source.pypi is None:
            name = Path(urllib.parse.urlsplit(source.url or "").path).name or "source"
            return cached_download(lambda: source.url or "", source.sha256 or "", name)
        name, _, version = source.pypi.partition("==")
        pins = self._lock.pins(f"{pypi.SOURCE}: {source.pypi}", lambda: pypi.resolve(name, version, pypi.SOURCE))
        return pypi.fetch(pins[0])
