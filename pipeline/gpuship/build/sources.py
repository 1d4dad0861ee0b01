"""A part's source: where it is, and the digest of each of its files."""

import functools
import os
import shutil
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuship.build.downloads import download_source
from gpuship.errors import ConfigError
from gpuship.host.digests import file_digests
from gpuship.host.files import fresh_folder
from gpuship.records import codec
from gpuship.records.plan import Plan, Source
from gpuship.toolchains.lock import Lock

_TOOL_FOLDERS = {".git", ".hg", ".nox", ".tox", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
# A folder that holds one of these is a virtual environment, somebody's own build tree, or an installed release.
_MARKS_OF_OUTPUT = ("pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG", ".gpuship.json")
_WRITTEN_BY_INIT = ("tasks.py", "noxfile.py", ".github")


class SourceTree:
    def __init__(self, folder: Path, files: Mapping[str, str]) -> None:
        self.folder = folder
        self.files = files  # name: digest
        self._texts: dict[tuple[str, ...], str] = {}

    @functools.cached_property
    def digest(self) -> str:
        return codec.digest(self.files)

    @functools.cached_property
    def exec_bits(self) -> str:
        executables = [name for name in self.files if os.access(f"{self.folder}/{name}", os.X_OK)]
        return codec.digest(sorted(executables))

    def text_of(self, endings: tuple[str, ...]) -> str:
        """The files whose names end so, as one text."""
        if endings not in self._texts:
            paths = [self.folder / name for name in self.files if name.endswith(endings)]
            self._texts[endings] = "".join(path.read_text(errors="replace") for path in paths if path.is_file())
        return self._texts[endings]

    def copy_to(self, folder: Path) -> Path:
        """A link stays a link, unless it leads to a file outside the tree, which the copy would not find."""
        fresh_folder(folder)
        for name in self.files:
            original = self.folder / name
            copy = folder / name
            leads_outside = not Path(os.path.realpath(original)).is_relative_to(self.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, copy, follow_symlinks=leads_outside and original.exists())
        return folder


class Sources:
    """Reads each source once in a run."""

    def __init__(self, plan: Plan, lock: Lock) -> None:
        self._plan = plan
        self._lock = lock
        self._own_paths = _own_paths(plan)
        self._trees: dict[Source, SourceTree] = {}
        self._absent: set[Source] = set()
        self._mutex = threading.Lock()

    def digest(self, source: Source) -> str | None:
        """Needs no download. None where the folder did not travel to this machine."""
        if source.folder is None:
            return codec.digest(source)
        if source in self._absent or not self._beside_config(source.folder).is_dir():
            return None
        return self.tree(source).digest

    def exec_bits(self, source: Source) -> str:
        """Needs no download either: an archive's own digest covers them."""
        if source.folder is None:
            return ""
        return self.tree(source).exec_bits

    def top_names(self, source: Source) -> tuple[str, ...]:
        """What shows that a source folder is on a machine. Tests' data does not, since it may be brought alone."""
        if source.folder is None:
            return ()
        tree = self.tree(source)
        names = {name.partition("/")[0] for name in tree.files}
        for data in self._test_data():
            names = {name for name in names if not data.is_relative_to(tree.folder / name)}
        return tuple(sorted(names))

    def note_if_absent(self, source: Source, top_names: Sequence[str]) -> None:
        """The default source is the config's folder, which exists even where only the config was brought."""
        if source.folder is None or not top_names:
            return
        folder = self._beside_config(source.folder)
        if not any((folder / name).exists() for name in top_names):
            self._absent.add(source)

    def tree(self, source: Source) -> SourceTree:
        with self._mutex:
            if source not in self._trees:
                self._trees[source] = self._read(source)
            return self._trees[source]

    def _read(self, source: Source) -> SourceTree:
        own_place = self._plan.workspace.build / "sources" / codec.digest(source)[:12]
        if source.folder is None:
            folder = download_source(source, own_place, self._lock)
        else:
            folder = self._beside_config(source.folder)
        if not folder.is_dir():
            raise ConfigError(f"The source {folder} is not a folder.", f"Check `source` in {self._plan.config}.")
        memo = own_place.with_suffix(".json")
        return SourceTree(folder, file_digests(folder, memo, self._is_not_source))

    def _beside_config(self, path: str) -> Path:
        return (self._plan.config.parent / path).resolve()

    def _test_data(self) -> set[Path]:
        tests = [test for planned in self._plan.targets for test in planned.tests]
        files = [file for test in tests for file in test.data.values()]
        return {self._beside_config(file.path) for file in files if file.path}

    def _is_not_source(self, path: Path) -> bool:
        if path.name in _TOOL_FOLDERS or path in self._own_paths:
            return True
        if path.suffix == ".tar" and path.parent == self._plan.config.parent:  # from --save
            return True
        return path.is_dir() and any((path / mark).exists() for mark in _MARKS_OF_OUTPUT)


def _own_paths(plan: Plan) -> set[Path]:
    """What gpuship itself reads or writes, which is no part's source."""
    paths = {plan.config, plan.lock_file, plan.workspace.build, plan.workspace.dist, Path(plan.publish.to)}
    paths |= {plan.config.parent / name for name in _WRITTEN_BY_INIT}
    if plan.cache:
        paths.add(Path(plan.cache))
    return paths
