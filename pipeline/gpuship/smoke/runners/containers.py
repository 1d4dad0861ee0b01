"""Runs programs in containers with no network: the images of a test's `in`, and runtime images."""

import functools
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

from gpuship.compat import libraries
from gpuship.host import machine
from gpuship.records.machine import Os
from gpuship.smoke.results import FailedError, NotRunError, NotStartedError
from gpuship.smoke.runners.base import Launch, Runner, Setting
from gpuship.work import process
from gpuship.work.docker import Client, DockerUnusableError, connect, labels_of_this_run

_SIGNALLED = range(129, 160)
_LABEL = "dev.gpuship.smoke"
_NO_GPU = ("device driver", "nvidia-container", "CDI")
_NO_PROGRAM = ("exec: ", "exec format error")  # how the runtime says that it could not start the command itself


class Container(Runner):
    def __init__(self, image: str, root: Path | None = None) -> None:
        """With `root`, the image holds the target's tree there, and is run as its own user."""
        super().__init__(setting=Setting("Docker", cpu=machine.cpu_level()))
        self.image = image
        self._root = root

    def tree(self, unpacked: Path) -> Path:
        return self._root or unpacked

    def python(self) -> str:
        return "python3"

    def lacks(self, library: str) -> bool:
        """Only a GPU test gets the driver. Whether the image has the usual libraries is what its test shows."""
        return not libraries.is_system(library, Os.LINUX)

    def run(self, launch: Launch) -> process.Result:
        import docker

        try:
            return self._run(launch)
        except docker.errors.APIError as error:
            raise self._refusal(launch, str(error.explanation)) from error
        except (docker.errors.DockerException, OSError) as error:
            raise NotRunError(f"Docker failed ({error})") from error

    def started(self, launch: Launch, output: IO[bytes]) -> NoReturn:
        raise NotRunError("a container with no network cannot serve")

    def crash(self, result: process.Result) -> FailedError | None:
        status = 128 - result.status if result.status in _SIGNALLED else result.status
        return super().crash(process.Result(status, result.output))

    def _run(self, launch: Launch) -> process.Result:
        import docker

        container = self._create(launch)
        try:
            container.start()
            status = _wait(container, launch.timeout)
            return process.Result(status or 0, container.logs().decode(errors="replace"), timed_out=status is None)
        finally:
            with suppress(docker.errors.NotFound):
                container.remove(force=True, v=True)

    def _refusal(self, launch: Launch, said: str) -> Exception:
        if launch.wants_gpu and any(text in said for text in _NO_GPU):
            return NotRunError("Docker cannot pass the GPU in; install the NVIDIA Container Toolkit")
        if not any(text in said for text in _NO_PROGRAM):
            return NotRunError(f"Docker failed ({said})")
        if launch.command[0] == self.python():
            return NotRunError(f"{self.image} has no python3")
        return NotStartedError("did not start", said)

    @functools.cached_property
    def _client(self) -> Client:
        import docker

        try:
            client = connect()
        except DockerUnusableError as error:
            raise NotRunError(error.reason) from error
        try:
            client.images.get(self.image)
        except docker.errors.ImageNotFound:
            try:
                client.images.pull(self.image)
            except docker.errors.APIError as error:
                raise NotRunError(f"{self.image} could not be pulled ({error.explanation})") from error
        return client

    def _create(self, launch: Launch) -> Any:
        from docker.types import DeviceRequest, Mount

        gpus = []
        if launch.wants_gpu:
            gpus.append(DeviceRequest(count=-1, capabilities=[["gpu"]]))
        return self._client.containers.create(
            self.image,
            entrypoint=list(launch.command),
            working_dir=str(launch.cwd),
            environment=dict(launch.env),
            mounts=[Mount(str(launch.folder), str(launch.folder), type="bind")],
            network_mode="none",
            user=self._user(),
            labels={_LABEL: "", **labels_of_this_run()},
            device_requests=gpus,
        )

    def _user(self) -> str | None:
        if sys.platform == "win32" or self._root:
            return None
        return f"{os.getuid()}:{os.getgid()}"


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
