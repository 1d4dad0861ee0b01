"""The small files that accompany a version."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from gpuship.publish.page import download_page
from gpuship.records import signature
from gpuship.records.manifest import Manifest

INSTALLER = "install.pyz"
CHECKSUMS = "SHA256SUMS"
PAGE = "index.html"
SIGNATURE = "manifest.json.minisig"
_PACKAGE = Path(__file__).parent.parent
_INSTALLER_PACKAGES = ("installer", "host", "archives", "compat", "records")
_INSTALLER_MODULES = ("cli/standalone.py", "cli/flags.py")
_MAIN = "from gpuship.cli.standalone import main\n\nmain()\n"
_MADE_ON_UNIX = 3  # a zip entry's `create_system`, which would otherwise follow the publisher's OS


def side_files(manifest: Manifest, data: bytes, url: str | None, secret_key: bytes | None) -> dict[str, bytes | None]:
    """By name in the version's folder. None for one that must not be there."""
    signed = None
    if secret_key is not None:
        signed = signature.sign(data, secret_key, f"{manifest.name} {manifest.version}")
    return {
        CHECKSUMS: checksums(manifest),
        PAGE: download_page(manifest, url, signed=signed is not None).encode(),
        SIGNATURE: signed,
    }


def checksums(manifest: Manifest) -> bytes:
    """By file name, for `sha256sum --check --ignore-missing` in a folder of downloads."""
    return "".join(sorted(f"{pack.sha256}  {pack.file}\n" for pack in manifest.files)).encode()


def installer_zipapp() -> bytes:
    contents = {"__main__.py": _MAIN, "gpuship/cli/__init__.py": ""}
    for path in _installer_files():
        contents[f"gpuship/{path.relative_to(_PACKAGE).as_posix()}"] = path.read_text("utf-8")
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, text in sorted(contents.items()):
            info = zipfile.ZipInfo(name)
            info.create_system = _MADE_ON_UNIX
            archive.writestr(info, text, zipfile.ZIP_DEFLATED)
    return output.getvalue()


def _installer_files() -> Iterator[Path]:
    yield from _PACKAGE.glob("*.py")
    for module in _INSTALLER_MODULES:
        yield _PACKAGE / module
    for package in _INSTALLER_PACKAGES:
        yield from (_PACKAGE / package).rglob("*.py")
        yield from (_PACKAGE / package).rglob("*.json")
