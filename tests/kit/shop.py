"""A folder store with a signing key, and ways to harm it."""

import io
import json
import zipfile

import pytest

from gpuship.publish import extras
from gpuship.publish.verify import verify
from gpuship.records import signature
from kit.releases import Releases
from kit.tools import minisign_keys, run, small_program


def zipapp(text):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), text)
    return output.getvalue()


class Shop(Releases):
    """A folder store, with a key."""

    def __init__(self, folder):
        super().__init__(folder / "work", folder / "store")
        self.top, self.public, self.secret = folder / "store/app", folder / "public", str(folder / "secret")
        minisign_keys(self.public, folder / "secret")

    def faults(self, with_key=False):
        result = verify(self.product, None, self.public.read_bytes() if with_key else None)
        return {(each.code, each.file) for each in result.findings}

    def unchecked(self, with_key=False):
        result = verify(self.product, None, self.public.read_bytes() if with_key else None)
        assert result.findings == ()
        return {each.file for each in result.unchecked}

    def minisign(self, path, status=0):
        return run(small_program("minisign", "minisign"), "-V", "-p", self.public, "-m", self.top / path, status=status)

    def publish_as_older_gpuship(self, version, signed=False):
        """It sealed nothing, signed only the manifest, and always replaced the product's installer."""
        signatures = {path: path.read_bytes() for path in self.top.glob("*.minisig")}
        self.publish(version)
        for path in (self.top / version / "manifest.json", self.top / "channels/latest.json"):
            document = json.loads(path.read_text())
            path.write_text(
                json.dumps({k: v for k, v in document.items() if k not in ("extras", "public_key", "seal")})
            )
        (self.top / version / "install.pyz").unlink()
        (self.top / "install.pyz").write_bytes(zipapp("older"))
        page = '<a href="../install.pyz">'
        if signed:
            page += '<a href="manifest.json.minisig">'
            data, key = (
                (self.top / version / "manifest.json").read_bytes(),
                self.public.with_name("secret").read_bytes(),
            )
            signatures[self.top / version / "manifest.json.minisig"] = signature.sign(data, key, f"app {version}")
        (self.top / version / "index.html").write_text(page)
        for path, content in signatures.items():
            path.write_bytes(content)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def upgrade(monkeypatch):
    """To a gpuship with another installer."""
    return lambda text: monkeypatch.setattr(extras, "installer_zipapp", lambda: zipapp(text))


def harm(path, how):
    data = path.read_bytes()
    middle = len(data) // 2
    if how == "missing":
        path.unlink()
    elif how == "emptied":
        path.write_bytes(b"")
    else:
        path.write_bytes(data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :])
