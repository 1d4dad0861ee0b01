"""Runs programs in containers with no network: the config's clean rooms, and runtime images."""

import functools
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

from gpuship.errors import SmokeError
from gpuship.smoke.runner import Launch, NotRunError, Runner
from gpuship.work import process
from gpuship.work.docker import DockerUnusableError, connect

_SIGNALLED = range(129, 160)
_LABEL = "dev.gpuship.smoke"


def docker_client() -> Any:
    try:
        return connect()
    except DockerUnusableError as error:
        raise NotRunError(error.reason) from error


class Container(Runner):
    def __init__(self, image: str, root: Path | None = None) -> None:
        """With `root`, the image holds the target's tree there, and is run as its own user."""
        self.room, self.root = image, root

    @property
    def name(self) -> str:
        return "Docker"

    def python(self) -> str:
        return "python3"

    def has_library(self, name: str) -> bool:
        """Only a GPU test gets the driver."""
        return False

    def run(self, launch: Launch) -> process.Result:
        import docker

        container = self._create(launch)
        try:
            container.start()
            status = _wait(container, launch.timeout)
            return process.Result(status or 0, container.logs().decode(errors="replace"), timed_out=status is None)
        except docker.errors.APIError as error:
            said = str(error.explanation)
            if launch.wants_gpu and ("device driver" in said or "nvidia-container" in said or "CDI" in said):
                raise NotRunError("Docker cannot pass the GPU in; install the NVIDIA Container Toolkit") from error
            if launch.command[0] == self.python() and "not found" in said:
                raise NotRunError(f"{self.room} has no python3") from error
            return process.Result(127, f"error while loading shared libraries, or the program: {said}")
        finally:
            with suppress(docker.errors.NotFound):
                container.remove(force=True, v=True)

    def started(self, launch: Launch, output: IO[bytes]) -> NoReturn:
        raise NotRunError("a container with no network cannot serve")

    def crash(self, result: process.Result) -> str | None:
        status = 128 - result.status if result.status in _SIGNALLED else result.status
        return super().crash(process.Result(status, result.output))

    @functools.cached_property
    def _client(self) -> Any:
        import docker

        client = docker_client()
        try:
            client.images.get(self.room)
        except docker.errors.ImageNotFound:
            try:
                client.images.pull(self.room)
            except docker.errors.APIError as error:
                raise SmokeError(f"Cannot pull {self.room}: {error.explanation}", "Check the image's name.") from error
        return client

    def _create(self, launch: Launch) -> Any:
        from docker.types import DeviceRequest, Mount

        user = None if self.root or sys.platform == "win32" else f"{os.getuid()}:{os.getgid()}"
        return self._client.containers.create(
            self.room,
            entrypoint=list(launch.command),
            working_dir=str(launch.cwd),
            environment={name: value for name, value in launch.env.items() if name != "LD_LIBRARY_PATH"},
            mounts=[Mount(str(folder), str(folder), type="bind") for folder in launch.folders],
            network_mode="none",
            user=user,
            labels=[_LABEL],
            device_requests=[DeviceRequest(count=-1, capabilities=[["gpu"]])] if launch.wants_gpu else [],
        )


def _wait(container: Any, timeout: float) -> int | None:
    """Polls, so that Ctrl-C is seen. None where it ran out of time."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        process.stop_if_interrupted()
        container.reload()
        if container.status == "exited":
            return int(container.attrs["State"]["ExitCode"])
        time.sleep(0.05)
    return None
