"""The compile cache: ccache on this machine, and a shared store behind it."""

import os
import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from gpuship import events
from gpuship.errors import GpushipError
from gpuship.host.files import cache_home
from gpuship.host.secrets import is_pull_request
from gpuship.store import open_store


def ccache_env(base: Path, toolchain_identity: str, remote: str | None) -> dict[str, str]:
    env = {
        "CCACHE_DIR": os.environ.get("CCACHE_DIR") or str(cache_home() / "ccache"),
        "CCACHE_BASEDIR": str(base),
        "CCACHE_COMPILERCHECK": f"string:{toolchain_identity}",
        "CCACHE_DEPEND": "1",  # a miss then costs no extra run of the preprocessor
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "include_file_ctime,locale",
    }
    # What this machine compiled before the cache was shared is passed on too.
    return env | ({"CCACHE_REMOTE_STORAGE": remote, "CCACHE_RESHARE": "1"} if remote else {})


@contextmanager
def shared_cache(location: str) -> Iterator[str]:
    """Serves the store to ccache, which speaks HTTP but not S3, and yields its setting."""
    server = _Server(location)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/{server.secret}|layout=flat|operation-timeout=60000"
    finally:
        server.shutdown()
        server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, location: str) -> None:
        self.store, self.writable = open_store(location), not is_pull_request()
        self.secret = uuid.uuid4().hex  # keeps the machine's other users out
        self.broken = False
        super().__init__(("127.0.0.1", 0), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        self._answer(None)

    def do_HEAD(self) -> None:
        self._answer(None)

    def do_PUT(self) -> None:
        self._answer(self.rfile.read(int(self.headers["Content-Length"])))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self, written: bytes | None) -> None:
        server, key = self.server, re.fullmatch(rf"/{self.server.secret}/(\w+)", self.path)
        try:
            if key is None or server.broken:
                self._reply(HTTPStatus.NOT_FOUND)
            elif self.command == "HEAD":
                self._reply(HTTPStatus.OK if server.store.stat(f"ccache/{key[1]}") else HTTPStatus.NOT_FOUND)
            elif written is None:
                found = server.store.read(f"ccache/{key[1]}")
                self._reply(HTTPStatus.OK, found.data) if found else self._reply(HTTPStatus.NOT_FOUND)
            else:
                if server.writable:
                    server.store.overwrite(f"ccache/{key[1]}", written)
                self._reply(HTTPStatus.OK)
        except (GpushipError, OSError) as error:
            if not server.broken:
                server.broken = True
                events.warn(f"Building without the shared cache. {error}")
            self._reply(HTTPStatus.NOT_FOUND)

    def _reply(self, status: HTTPStatus, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
