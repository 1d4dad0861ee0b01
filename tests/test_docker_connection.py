"""Each reason why Docker cannot be used has its own message and remedy."""

import json
from http.server import BaseHTTPRequestHandler

import pytest

from kit.project import CONFIG, evidence_of
from kit.servers import serving

WITH_IMAGE = {"matrix.yaml": CONFIG + "image: {repository: app}\n"}


class WindowsDaemon(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ApiVersion": "1.43", "OSType": "windows"}).encode())


@pytest.fixture
def windows_daemon():
    with serving(WindowsDaemon) as url:
        yield url.replace("http", "tcp")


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


class FullDaemon(BaseHTTPRequestHandler):
    """Has every image, and no space to start a container in."""

    def do_GET(self):
        self.answer(200, {"ApiVersion": "1.43", "OSType": "linux", "Id": "1"})

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.endswith("/start"):
            self.answer(500, {"message": "mkdir /var/lib/docker/overlay2/1: no space left on device"})
        else:
            self.answer(201, {"Id": "1"})

    def do_DELETE(self):
        self.answer(200, {})

    def answer(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


def test_a_daemon_with_no_space_left_is_not_the_programs_fault(project):
    project.write({"matrix.yaml": CONFIG.replace("expect: app", "in: [any]")})
    with serving(FullDaemon) as url:
        env = {"DOCKER_HOST": url.replace("http", "tcp"), "NO_PROXY": "127.0.0.1"}
        evidence = evidence_of(project.json("release", env=env))["starts", "any"]
    assert evidence["kind"] == "not-run" and "no space left on device" in evidence["reason"]


def test_any_other_cause_is_kept(project, tmp_path):
    env = {"DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": str(tmp_path / "absent")}
    assert "certificate" in project.write(WITH_IMAGE).json("images", status=2, env=env)["error"]["message"]
