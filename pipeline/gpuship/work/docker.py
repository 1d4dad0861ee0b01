"""The connection to Docker, for tests in containers and for images."""

from typing import Any

from gpuship.errors import ToolchainError

Client = Any  # docker.DockerClient, which has no type hints

_TIMEOUT_SECONDS = 600


class DockerUnusableError(ToolchainError):
    """`reason` is the cause as a clause, for callers that put it into a sentence of their own."""

    reason: str


class NoDaemonError(DockerUnusableError):
    reason = "no Docker daemon answers"

    def __init__(self) -> None:
        super().__init__("No Docker daemon answers.", "Start it, or set DOCKER_HOST.")


class NotLinuxContainersError(DockerUnusableError):
    reason = "this Docker daemon does not run Linux containers"

    def __init__(self) -> None:
        super().__init__(
            "This Docker daemon does not run Linux containers.", "Switch it to Linux containers, or set DOCKER_HOST."
        )


def connect() -> Client:
    import docker

    try:
        client = docker.from_env(timeout=_TIMEOUT_SECONDS)
        container_os = client.info()["OSType"]
    except (docker.errors.DockerException, OSError) as error:
        raise NoDaemonError from error
    if container_os != "linux":
        raise NotLinuxContainersError
    return client
