"""Tests in containers, and runtime images, against a real Docker daemon."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
import urllib.request

import docker
import pytest

from gpuship.work import process
from kit.project import CONFIG, HEAD, committed, evidence_of
from kit.servers import free_port, wait_until
from kit.tools import cc, need, sysroot

pytestmark = pytest.mark.xdist_group("docker")
BASE = "bare:2.28"


@pytest.fixture(scope="module")
def daemon(docker_host):
    """With an image that holds glibc and nothing else."""
    client, stream = docker.DockerClient(docker_host), io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for pattern in ("ld-*", "libc[.-]*so*", "libm[.-]*so*", "libdl*so*", "libpthread*so*", "librt*so*"):
            for path in (sysroot("x86_64") / "lib64").glob(pattern):
                tar.add(path, f"lib64/{path.name}")
    client.api.import_image_from_data(stream.getvalue(), *BASE.split(":"))
    return client


@pytest.fixture
def client(daemon, docker_host, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_host)
    yield daemon
    assert daemon.containers.list(all=True) == []


def test_a_container_catches_a_library_that_only_the_builder_has(project, client, tmp_path):
    project.write({"matrix.yaml": CONFIG.replace("expect: app", f"expect: app, bare: false, in: ['{BASE}']")})
    assert evidence_of(project.json("smoke"))["starts", BASE]["passed"]
    library = cc(tmp_path / "builder/libonly.so", "int only;")
    project.write(
        {
            "main.c": (
                f"#include <dlfcn.h>\n#include <stdio.h>\n"
                f'int main() {{ puts(dlopen("{library}", 2) ? "app" : dlerror()); }}'
            )
        }
    )
    project.edit("CMakeLists.txt", "install(", "target_link_libraries(app dl)\ninstall(")
    evidence = evidence_of(project.json("release", status=1))
    assert evidence["starts", ""]["passed"] and "libonly.so" in evidence["starts", BASE]["reason"]


def test_a_room_has_no_network_and_a_hung_container_is_removed(project, client):
    code = '#include <stdio.h>\n#include <unistd.h>\nint main() { if (!access("/.dockerenv", 0)) { int c; '
    code += (
        'FILE* f = fopen("/proc/net/route", "r"); while ((c = fgetc(f)) > 0) putchar(c); '
        'puts("end"); fflush(0); pause(); } }'
    )
    project.write({"main.c": code, "matrix.yaml": CONFIG.replace("expect: app", f"timeout: 3, in: ['{BASE}']")})
    reason = evidence_of(project.json("smoke", status=1))["starts", BASE]["reason"]
    assert reason.startswith("did not finish in 3 s") and reason.endswith("end") and "eth" not in reason


def test_a_killed_run_leaves_no_container(project, client):
    # It passes on this machine, and hangs only as a container's first process.
    code = "#include <unistd.h>\nint main() { if (getpid() == 1) sleep(600); }"
    project.write({"main.c": code, "matrix.yaml": CONFIG.replace("expect: app", f"in: ['{BASE}']")})
    with subprocess.Popen([sys.executable, "-m", "gpuship", "smoke"], cwd=project.folder) as running:
        wait_until(client.containers.list)
        running.kill()
    wait_until(lambda: not client.containers.list(all=True))


def test_without_docker_a_room_is_not_run_and_can_block(project):
    project.write({"matrix.yaml": CONFIG.replace("expect: app", "in: [any]") + "publish: {require: {latest: run}}"})
    assert "was not run (no Docker daemon answers)" in project("release", status=1).stderr


@pytest.fixture
def registry(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    config = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": address}}
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    command = [need("docker-registry", "docker-registry"), "serve", tmp_path / "registry.yml"]
    with tempfile.TemporaryFile() as log, process.started(command, log):
        wait_until(lambda: urllib.request.urlopen(f"http://{address}/v2/"))
        yield address


def test_the_samples_runtime_image(released_sample, client, registry):
    image = (
        f"image: {{repository: '{registry}/nearest', base: '{BASE}', "
        f"entrypoint: [bin/nearest], env: {{NOTE: '$a \"b\"'}}}}"
    )
    config = (
        (released_sample / "matrix.yaml")
        .read_text()
        .replace("image: {repository: nearest, entrypoint: [bin/nearest]}", image)
    )
    (released_sample / "image.yaml").write_text(config)
    (made,) = released_sample.json(
        "images", "--config", "image.yaml", "--version", "1.10", "--target", "linux*12.8", "--push"
    )["images"]
    assert [each["kind"] for each in made["evidence"]][:3] == ["native"] * 3
    assert client.containers.run(made["tag"], "--version", remove=True, network_mode="none") == b"nearest 1.10\n"
    details = client.images.get(made["tag"]).attrs
    assert len(details["RootFS"]["Layers"]) >= 4 and details["Config"]["User"] == "65532:65532"
    assert {'NOTE=$a "b"', "NVIDIA_REQUIRE_CUDA=cuda>=12.0,driver>=550"} <= set(details["Config"]["Env"])
    assert details["Config"]["Labels"]["org.opencontainers.image.version"] == "1.10"
    assert json.load(urllib.request.urlopen(f"http://{registry}/v2/nearest/tags/list"))["tags"] == [
        "1.10-linux-x86_64-cuda-12.8"
    ]


def test_an_image_that_fails_its_tests_is_not_tagged_or_pushed(project, client, registry):
    smoke = "parts: {app: {}}\nsmoke: [{run: [bin/app], expect: absent}]\n"
    project.write({"matrix.yaml": HEAD + smoke + f"image: {{repository: '{registry}/app', base: '{BASE}'}}"})
    assert "did not print 'absent'" in project("images", "--push", status=1).stderr
    assert client.images.list(f"{registry}/app") == []
    assert json.load(urllib.request.urlopen(f"http://{registry}/v2/_catalog"))["repositories"] == []


def test_an_image_of_a_tag_with_uncommitted_changes_is_not_pushed(project, client, registry):
    smoke = "parts: {app: {}}\nsmoke: [{run: [bin/app]}]\n"
    project.write({"matrix.yaml": HEAD + smoke + f"image: {{repository: '{registry}/dirty', base: '{BASE}'}}"})
    committed(project, "v1").edit("main.c", '"app "', '"edited "')
    assert "uncommitted changes: main.c." in project("images", "--push", status=2).stderr
    assert json.load(urllib.request.urlopen(f"http://{registry}/v2/_catalog"))["repositories"] == []
