"""The compile cache: ccache on this machine, and a shared store behind it."""

import os
import threading
from contextlib import ExitStack
from pathlib import Path

from gpuship.host.files import cache_home
from gpuship.toolchains.assemble import identity
from gpuship.toolchains.toolchain import Toolchain


class CompileCache:
    def __init__(self, root: Path, shared: str | None, cleanup: ExitStack) -> None:
        """`root` is the config's folder, and `shared` is the config's `cache`."""
        self._root = root
        self._shared = shared
        self._cleanup = cleanup
        self._remote_storage: str | None = None
        self._mutex = threading.Lock()

    def env(self, toolchain: Toolchain, source: Path) -> dict[str, str]:
        env = {
            "CCACHE_DIR": os.environ.get("CCACHE_DIR") or str(cache_home() / "ccache"),
            "CCACHE_BASEDIR": str(self._base_folder(source)),
            "CCACHE_COMPILERCHECK": f"string:{identity(toolchain)}",
            "CCACHE_DEPEND": "1",  # a miss then costs no extra run of the preprocessor
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_SLOPPINESS": "include_file_ctime,locale",
        }
        if self._shared:
            env["CCACHE_REMOTE_STORAGE"] = self._serve(self._shared)
            env["CCACHE_RESHARE"] = "1"  # passes on what this machine compiled before the cache was shared
        return env

    def _base_folder(self, source: Path) -> Path:
        """ccache makes every path under this folder relative, so it should hold both the source and the build."""
        if self._root.drive != source.drive:
            return self._root
        common = Path(os.path.commonpath([self._root, source]))
        if common == common.parent:
            # Under the file system's root, the toolchain's own headers would get paths that depend on the checkout's.
            return self._root
        return common

    def _serve(self, location: str) -> str:
        """The server starts with the first build that needs it."""
        from gpuship.build.cache_server import serving

        with self._mutex:
            if self._remote_storage is None:
                self._remote_storage = self._cleanup.enter_context(serving(location))
            return self._remote_storage
