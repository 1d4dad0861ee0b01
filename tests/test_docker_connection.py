"""Each reason why Docker cannot be used has its own message and remedy."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kit.project import CONFIG

WITH_IMAGE = {"matrix.yaml": CONFIG + "image: {repository: app}\n"}


class WindowsDaemon(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ApiVersion": "1.43", "OSType": "windows"}).encode())


@pytest.fixture
def windows_daemon():
    with HTTPServer(("127.0.0.1", 0), WindowsDaemon) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"tcp://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_no_daemon_is_said_before_any_build(project):
    error = project.write(WITH_IMAGE).json("images", status=2)["error"]
    assert error["message"] == "Images need Docker, and no Docker daemon answers."
    assert error["remedy"].startswith("Start it")
    assert not (project / "build").exists()


def test_a_daemon_of_windows_containers_is_not_said_to_be_stopped(project, windows_daemon):
    env = {"DOCKER_HOST": windows_daemon, "NO_PROXY": "127.0.0.1"}
    error = project.write(WITH_IMAGE).json("images", status=2, env=env)["error"]
    assert error["message"] == "Images need Docker, and this Docker daemon does not run Linux containers."
    assert error["remedy"].startswith("Switch it to Linux containers")
