"""Builds the builder image on a Debian made by debootstrap, and releases the sample in it."""

import tempfile
from pathlib import Path

import docker

from kit.project import sample
from kit.servers import docker_daemon
from kit.tools import run

with tempfile.TemporaryDirectory(prefix="d", ignore_cleanup_errors=True) as name, docker_daemon(name) as host:
    folder, client = Path(name), docker.DockerClient(host, timeout=1800)
    run("debootstrap", "--variant=minbase", "bookworm", folder / "root")
    run("tar", "-C", folder / "root", "-cf", folder / "root.tar", ".")
    client.api.import_image_from_file(str(folder / "root.tar"), "debian", "12-slim")
    project = sample(folder / "project")
    print(project("images", "--builder", env={"DOCKER_HOST": host}).stdout, flush=True)
    volumes = {str(project.folder): {"bind": "/src"}}
    print(client.containers.run("nearest:builder", volumes=volumes, network_mode="host", remove=True).decode())
    assert (project / "dist/store/nearest/channels/latest.json").exists()
