"""Real servers, on loopback or a socket of their own."""

import functools
import http.client
import http.server
import os
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager

import pytest

from gpuship.work import process
from kit.tools import conda, need


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if condition():
                return
        except Exception:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


@contextmanager
def serving(handler):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def serving_folder(folder, handler=Files):
    return serving(functools.partial(handler, directory=str(folder)))


def proxy(upstream, meddle):
    """Passes requests on. `meddle(request)` may edit them, or return a status or "drop" or "lose reply"."""

    class Proxy(Files):
        protocol_version = "HTTP/1.1"

        def relay(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            action, self.close_connection = meddle(self), True
            if isinstance(action, int):
                self.send_error(action)
            elif action != "drop":
                connection = http.client.HTTPConnection(upstream.removeprefix("http://"))
                del self.headers["Expect"]
                connection.request(self.command, self.path, self.body, dict(self.headers))
                reply = connection.getresponse()
                data = reply.read()
                connection.close()
                if action != "lose reply":
                    self.answer(reply, data)

        def answer(self, reply, data):
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    return serving(Proxy)


class LikeR2:
    """For `proxy`: what is reported of R2. A key's next write is always refused once, however slow the machine is."""

    def __init__(self):
        self.refused, self.checksums = set(), set()
        self._written, self._must_wait = {}, set()

    def __call__(self, request):
        if request.command != "PUT":
            return None
        kind = "part" if "partNumber" in request.path else "object"
        checksum = next((name for name in ("x-amz-checksum-sha256", "Content-MD5") if name in request.headers), None)
        if (kind, checksum) == ("part", "x-amz-checksum-sha256"):
            return self._refuse(501)
        if kind == "object":
            if request.path in self._must_wait or time.monotonic() < self._written.get(request.path, -1) + 1:
                self._must_wait.discard(request.path)
                return self._refuse(429)
            self._must_wait.add(request.path)
            self._written[request.path] = time.monotonic()
        self.checksums.add((kind, checksum))
        return None

    def _refuse(self, status):
        self.refused.add(status)
        return status


@contextmanager
def minio_server(folder):
    import boto3

    endpoint = f"127.0.0.1:{free_port()}"
    env = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder), "MINIO_CI_CD": "1"}
    env |= {"MINIO_ROOT_USER": "dummy-key", "MINIO_ROOT_PASSWORD": "dummy-secret"}
    program = os.environ.get("GPUSHIP_TEST_MINIO") or conda("minio-server") / "bin" / "minio"
    with (
        tempfile.TemporaryFile() as log,
        process.started([program, "server", folder, "--address", endpoint], log, env=env),
    ):
        client = boto3.client("s3", endpoint_url=f"http://{endpoint}")
        wait_until(lambda: socket.create_connection(("127.0.0.1", int(endpoint.partition(":")[2]))).close() is None)
        wait_until(client.list_buckets)
        yield client


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with minio_server(tmp_path_factory.mktemp("minio")) as client:
        yield client


@pytest.fixture
def bucket(minio, monkeypatch):
    name = f"bucket-{uuid.uuid4().hex[:8]}"
    minio.create_bucket(Bucket=name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.meta.endpoint_url)
    return name


@contextmanager
def docker_daemon(folder):
    import docker

    host = f"unix://{folder}/docker.sock"
    command = ["unshare", "--mount", "dockerd", "-H", host, "--pidfile", f"{folder}/pid", "--bridge=none"]
    command += ["--data-root", f"{folder}/data", "--exec-root", f"{folder}/exec"]
    command += ["--iptables=false", "--ip-forward=false", "--ip-masq=false"]
    with open(f"{folder}/log", "wb") as log:  # noqa: PTH123
        daemon = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_until(lambda: docker.DockerClient(host).ping())
        yield host
    finally:
        daemon.terminate()
        daemon.wait()


@pytest.fixture(scope="session")
def docker_host():
    need("dockerd", "docker.io")
    if os.geteuid() != 0:
        pytest.skip("needs root, to start a Docker daemon of its own")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="d", ignore_cleanup_errors=True) as folder, docker_daemon(folder) as host:
        yield host
