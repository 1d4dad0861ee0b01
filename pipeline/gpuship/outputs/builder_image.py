"""The builder image: this very gpuship, however it was installed, with one project's toolchains."""

import os
import shutil
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from gpuship.outputs.daemon import Daemon
from gpuship.outputs.image import base_of, shipped_dockerfiles
from gpuship.records.plan import Plan
from gpuship.work.lifetime import temporary_folder

_PACKAGE = Path(__file__).parent.parent
_LAUNCHER = b"#!/opt/gpuship/bin/python\nfrom gpuship.cli import main\nmain()\n"
_EMPTY_LOCK = b'{"format": 1, "requests": {}}'
# What markers are to see: the image's system, whichever one makes it.
_INSIDE = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "extra": ""}


def tag_of(plan: Plan) -> str:
    if plan.image:
        return f"{plan.image.repository}:builder"
    return f"{plan.name.lower()}:builder"


def build(daemon: Daemon, plan: Plan, tag: str) -> None:
    with temporary_folder() as context:
        shutil.copy(shipped_dockerfiles() / "builder.Dockerfile", context / "Dockerfile")
        _copy_gpuship(context)
        (context / "gpuship.lock").write_bytes(_lock_of(plan))
        (context / "extra-ca.crt").write_bytes(_extra_certificates())
        daemon.build(context, buildargs={"BASE": base_of(plan.image)}, tag=tag, network_mode="host")


def requirements() -> list[str]:
    """Those of gpuship itself, without its extras."""
    needed = []
    for line in metadata.requires("gpuship") or ():
        marker = Requirement(line).marker
        if marker is None or marker.evaluate(_INSIDE):
            needed.append(line)
    return needed


def _copy_gpuship(context: Path) -> None:
    installed = context / "site-packages" / "gpuship"
    shutil.copytree(_PACKAGE, installed, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(shipped_dockerfiles(), installed / "dockerfiles", dirs_exist_ok=True)
    (context / "requirements.txt").write_text("\n".join(requirements()))
    launcher = context / "gpuship"
    launcher.write_bytes(_LAUNCHER)
    launcher.chmod(0o755)


def _lock_of(plan: Plan) -> bytes:
    if plan.lock_file.exists():
        return plan.lock_file.read_bytes()
    return _EMPTY_LOCK


def _extra_certificates() -> bytes:
    """For a network with a certificate authority of its own."""
    if bundle := os.environ.get("SSL_CERT_FILE"):
        return Path(bundle).read_bytes()
    return b""
