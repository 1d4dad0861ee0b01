"""The small files that accompany a version."""

import io
import zipfile
from pathlib import Path

from gpuship.publish.page import download_page
from gpuship.records import signature
from gpuship.records.manifest import Manifest

INSTALLER = "install.pyz"
SIGNATURE = "manifest.json.minisig"
_INSTALLER_ROOMS = ("installer", "host", "archives", "compat", "records")
_MAIN = "from gpuship.cli.standalone import main\n\nmain()\n"


def side_files(manifest: Manifest, data: bytes, url: str | None, secret_key: bytes | None) -> dict[str, bytes | None]:
    """By name in the version's folder. None for one that must not be there."""
    comment = f"{manifest.name} {manifest.version}"
    return {
        "SHA256SUMS": checksums(manifest),
        "index.html": download_page(manifest, url, signed=secret_key is not None).encode(),
        SIGNATURE: secret_key and signature.sign(data, secret_key, comment),
    }


def checksums(manifest: Manifest) -> bytes:
    """By file name, for `sha256sum --check --ignore-missing` in a folder of downloads."""
    return "".join(sorted(f"{pack.sha256}  {pack.file}\n" for pack in manifest.files)).encode()


def installer_zipapp() -> bytes:
    package = Path(__file__).parent.parent
    files = [*package.glob("*.py"), package / "cli" / "standalone.py"]
    files += [
        path for room in _INSTALLER_ROOMS for path in (package / room).rglob("*") if path.suffix in (".py", ".json")
    ]
    contents = {f"gpuship/{path.relative_to(package).as_posix()}": path.read_text("utf-8") for path in files}
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, text in sorted((contents | {"gpuship/cli/__init__.py": "", "__main__.py": _MAIN}).items()):
            info = zipfile.ZipInfo(name)
            info.create_system = 3
            archive.writestr(info, text, zipfile.ZIP_DEFLATED)
    return output.getvalue()
