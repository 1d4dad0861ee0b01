"""The connection to Docker, for tests in containers and for images."""

import functools
import sys
from contextlib import suppress
from typing import Any

from gpuship.errors import ToolchainError
from gpuship.work import lifetime

Client = Any  # docker.DockerClient, which has no type hints

_TIMEOUT_SECONDS = 600
_RUN_LABEL = "dev.gpuship.run"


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


class ConnectionFailedError(DockerUnusableError):
    def __init__(self, cause: Exception) -> None:
        self.reason = f"Docker cannot be used ({cause})"
        super().__init__(f"{self.reason}.", "Check that this user may use it, and the DOCKER_ variables.")


def connect() -> Client:
    import docker

    try:
        client = docker.from_env(timeout=_TIMEOUT_SECONDS)
        container_os = client.info()["OSType"]
    except (docker.errors.DockerException, OSError) as error:
        if _is_unanswered(error):
            raise NoDaemonError from error
        raise ConnectionFailedError(error) from error
    if container_os != "linux":
        raise NotLinuxContainersError
    return client


@functools.cache
def labels_of_this_run() -> dict[str, str]:
    """A container is the daemon's child, not ours. One with these labels is removed even if gpuship is killed."""
    lifetime.run_at_the_end([sys.executable, "-P", "-m", __name__, lifetime.RUN_MARK])
    return {_RUN_LABEL: lifetime.RUN_MARK}


def _remove_containers(mark: str) -> None:
    import docker

    api = connect().api
    for container in api.containers(all=True, filters={"label": f"{_RUN_LABEL}={mark}"}):
        with suppress(docker.errors.APIError):  # it is being removed already
            api.remove_container(container, force=True, v=True)


def _is_unanswered(error: BaseException | None) -> bool:
    """The client wraps the system's own error several times over."""
    while error:
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return True
        error = error.__context__
    return False


if __name__ == "__main__":
    _remove_containers(sys.argv[1])
