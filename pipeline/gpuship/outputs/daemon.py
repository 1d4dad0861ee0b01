"""Builds, tags and pushes images on the Docker daemon."""

import stat
import tarfile
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NewType

from gpuship.errors import ImageError, ToolchainError
from gpuship.work import docker as connection

ImageId = NewType("ImageId", str)

_SHOWN_LOG = 1500  # characters from the end of a failed build's log


class Daemon:
    def __init__(self) -> None:
        self._client: connection.Client | None = None

    def connect(self) -> connection.Client:
        """Every method connects when it has to. Call this one to learn early that Docker cannot be used."""
        if self._client is None:
            try:
                self._client = connection.connect()
            except connection.DockerUnusableError as error:
                raise ToolchainError(f"Images need Docker, and {error.reason}.", error.remedy) from error
        return self._client

    def build(self, context: Path, **options: str | Mapping[str, str] | None) -> ImageId:
        """`options` are those of the Docker library's `build`."""
        import docker

        api = self.connect().api
        with tempfile.TemporaryFile() as stream:
            with tarfile.open(fileobj=stream, mode="w") as tar:
                tar.add(context, ".", filter=_reproducible)
            stream.seek(0)
            try:
                replies = api.build(fileobj=stream, custom_context=True, decode=True, rm=True, forcerm=True, **options)
                return _follow_build(replies)
            except docker.errors.APIError as error:
                raise ImageError(f"The image did not build: {error.explanation}", "Check `image`.") from error

    def tag(self, image: ImageId, tag: str) -> None:
        repository, _, name = tag.rpartition(":")
        self.connect().api.tag(image, repository, name)

    def push(self, tag: str) -> None:
        for reply in self.connect().api.push(tag, stream=True, decode=True):
            if "error" in reply:
                raise ImageError(f"Could not push {tag}: {reply['error']}", "Check the repository, and `docker login`.")


def _reproducible(info: tarfile.TarInfo) -> tarfile.TarInfo:
    """With fixed owners and times, the layer of a vendor's libraries is the same from one release to the next."""
    info.uid = info.gid = info.mtime = 0
    info.uname = info.gname = ""
    info.mode = 0o755 if info.mode & stat.S_IXUSR else 0o644
    return info


def _follow_build(replies: Iterable[Mapping[str, Any]]) -> ImageId:
    log = ""
    image = ""
    for reply in replies:
        log += reply.get("stream", "")
        if "error" in reply:
            end_of_log = log[-_SHOWN_LOG:].strip()
            raise ImageError(f"The image did not build: {reply['error']}\n{end_of_log}", "Check `image`.")
        if "ID" in reply.get("aux", {}):
            image = reply["aux"]["ID"]
    return ImageId(image)
