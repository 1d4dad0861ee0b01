"""Serves the shared compile cache to ccache, which speaks HTTP but not S3."""

import re
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from gpuship import events
from gpuship.errors import GpushipError
from gpuship.host.secrets import is_pull_request
from gpuship.store import open_store


@contextmanager
def serving(location: str) -> Iterator[str]:
    """Yields ccache's `remote_storage` setting for the store at `location`."""
    server = _Server(location)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/{server.secret}|layout=flat|operation-timeout=60000"
    finally:
        server.shutdown()
        server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, location: str) -> None:
        self.store = open_store(location)
        self.writable = not is_pull_request()
        self.secret = uuid.uuid4().hex  # keeps the machine's other users out
        self.broken = False
        super().__init__(("127.0.0.1", 0), _Handler)

    def give_up(self, error: Exception) -> None:
        """From here on every request is a miss, and the build goes on."""
        if not self.broken:
            self.broken = True
            events.warn(f"Building without the shared cache. {error}")


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        self._answer(self._read)

    def do_HEAD(self) -> None:
        self._answer(self._stat)

    def do_PUT(self) -> None:
        data = self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(lambda key: self._write(key, data))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self, action: Callable[[str], None]) -> None:
        entry = re.fullmatch(rf"/{self.server.secret}/(\w+)", self.path)
        if entry is None or self.server.broken:
            self._reply(HTTPStatus.NOT_FOUND)
            return
        try:
            action(f"ccache/{entry[1]}")
        except (GpushipError, OSError) as error:
            self.server.give_up(error)
            self._reply(HTTPStatus.NOT_FOUND)

    def _read(self, key: str) -> None:
        if found := self.server.store.read(key):
            self._reply(HTTPStatus.OK, found.data)
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def _stat(self, key: str) -> None:
        if self.server.store.stat(key):
            self._reply(HTTPStatus.OK)
        else:
            self._reply(HTTPStatus.NOT_FOUND)

    def _write(self, key: str, data: bytes) -> None:
        if self.server.writable:
            self.server.store.overwrite(key, data)
        self._reply(HTTPStatus.OK)

    def _reply(self, status: HTTPStatus, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
