"""Runtime images made from a target's packs, and the builder image."""

import json
import os
import shutil
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from gpuship.compat.toolkits import family, toolkit_version
from gpuship.errors import SmokeError, ToolchainError
from gpuship.host.files import remove_tree
from gpuship.records.plan import Plan
from gpuship.records.settings import ImageSettings
from gpuship.records.target import Pack, Target
from gpuship.smoke.containers import docker_client
from gpuship.smoke.runner import NotRunError
from gpuship.work.packs import lay_out

ROOT = Path("/opt/app")
DEFAULT_BASE = "debian:12-slim"
_DOCKER_ARCHS = {"x86_64": "amd64", "aarch64": "arm64"}


def connect() -> Any:
    try:
        return docker_client()
    except NotRunError as reason:
        raise ToolchainError(f"Images need Docker, and {reason}.", "Start it, or set DOCKER_HOST.") from reason


def shipped_dockerfile(name: str) -> Path:
    """In a wheel they are inside the package, and in a checkout at its top."""
    inside = Path(__file__).parent.parent / "dockerfiles"
    return (inside if inside.is_dir() else inside.parents[2] / "dockerfiles") / f"{name}.Dockerfile"


def tag_of(settings: ImageSettings, version: str, target: Target) -> str:
    return f"{settings.repository}:{version.replace('+', '_')}-{target.id}"


def build_runtime(
    client: Any, plan: Plan, settings: ImageSettings, target: Target, packs: Sequence[Pack], commit: str | None
) -> str:
    """Returns the image's id. It has no tag until it has passed its tests."""
    context = plan.workspace.build / "images" / target.id
    for kind in ("vendor", "runtime", "part"):
        lay_out([pack for pack in packs if pack.kind == kind], plan.workspace, context / kind)
    dockerfile = plan.workspace.root / settings.dockerfile if settings.dockerfile else shipped_dockerfile("runtime")
    lines = [f"ENV {name}={_quoted(value)}" for name, value in (_gpu_env(target) | dict(settings.env)).items()]
    if settings.entrypoint:
        lines.append(f"ENTRYPOINT {json.dumps([(ROOT / settings.entrypoint[0]).as_posix(), *settings.entrypoint[1:]])}")
    (context / "Dockerfile").write_text("\n".join([dockerfile.read_text("utf-8-sig"), *lines, ""]), "utf-8")
    labels = {
        "title": plan.name,
        "version": plan.version,
        "revision": commit,
        "base.name": settings.base or DEFAULT_BASE,
    }
    labels = {f"org.opencontainers.image.{name}": value for name, value in labels.items()}
    labels |= {"dev.gpuship.target": target.id, "dev.gpuship.driver": target.supports.driver}
    try:
        return _build(
            client,
            context,
            buildargs={"BASE": settings.base or DEFAULT_BASE},
            labels={name: value for name, value in labels.items() if value},
            platform=f"linux/{_DOCKER_ARCHS[target.arch]}",
        )
    finally:
        remove_tree(context)


def build_builder(client: Any, lock: Path, tag: str, base: str) -> str:
    """The image gets this very gpuship, however it was installed."""
    package = Path(__file__).parent.parent
    requirements = [line for line in metadata.requires("gpuship") or () if "extra ==" not in line]
    ca_bundle = os.environ.get("SSL_CERT_FILE")
    with tempfile.TemporaryDirectory() as name:
        context = Path(name)
        shutil.copytree(package, context / "site-packages" / "gpuship", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(
            shipped_dockerfile("builder").parent, context / "site-packages/gpuship/dockerfiles", dirs_exist_ok=True
        )
        shutil.copy(shipped_dockerfile("builder"), context / "Dockerfile")
        (context / "gpuship").write_bytes(b"#!/opt/gpuship/bin/python\nfrom gpuship.cli import main\nmain()\n")
        (context / "gpuship").chmod(0o755)
        (context / "requirements.txt").write_text("\n".join(requirements))
        (context / "gpuship.lock").write_bytes(lock.read_bytes() if lock.exists() else b'{"format": 1, "requests": {}}')
        (context / "extra-ca.crt").write_bytes(Path(ca_bundle).read_bytes() if ca_bundle else b"")
        return _build(client, context, buildargs={"BASE": base}, tag=tag, network_mode="host")


def push(client: Any, tag: str) -> None:
    for chunk in client.api.push(tag, stream=True, decode=True):
        if "error" in chunk:
            raise SmokeError(f"Could not push {tag}: {chunk['error']}", "Check the repository, and `docker login`.")


def _gpu_env(target: Target) -> dict[str, str]:
    """What the NVIDIA Container Toolkit reads."""
    kind = family(target.toolkit).gpu
    if kind is None:
        return {}
    env = {
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility" + (",graphics" if kind == "any" else ""),
    }
    if target.supports.driver:
        # The toolkit's own minor version would turn away drivers that run this code.
        major = toolkit_version(target.toolkit).partition(".")[0]
        env["NVIDIA_REQUIRE_CUDA"] = f"cuda>={major}.0,driver>={target.supports.driver}"
    return env


def _quoted(value: str) -> str:
    if "\n" in value:
        raise SmokeError("A variable of the image holds a line break.", "Remove it from `image.env`.")
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("$", "\\$") + '"'


def _build(client: Any, context: Path, **options: str | Mapping[str, str]) -> str:
    import docker

    def reproducible(info: tarfile.TarInfo) -> tarfile.TarInfo:
        info.uid = info.gid = info.mtime = 0
        info.uname = info.gname = ""
        info.mode = 0o755 if info.mode & 0o100 else 0o644
        return info

    log, image = "", ""
    with tempfile.TemporaryFile() as stream:
        # With fixed times, NVIDIA's layer is the same from one release to the next.
        with tarfile.open(fileobj=stream, mode="w") as tar:
            tar.add(context, ".", filter=reproducible)
        stream.seek(0)
        try:
            for chunk in client.api.build(
                fileobj=stream, custom_context=True, decode=True, rm=True, forcerm=True, **options
            ):
                log, image = (log + chunk.get("stream", ""))[-1500:], chunk.get("aux", {}).get("ID", image)
                if "error" in chunk:
                    raise SmokeError(f"The image did not build: {chunk['error']}\n{log.strip()}", "Check `image`.")
        except docker.errors.APIError as error:
            raise SmokeError(f"The image did not build: {error.explanation}", "Check `image`.") from error
    return image
