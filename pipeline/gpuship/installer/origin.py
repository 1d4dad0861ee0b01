"""Reads a product from the web or from a folder."""

import urllib.parse
from pathlib import Path

from gpuship.errors import GpushipError, InputError, InstallError, NotFoundError
from gpuship.host.download import cached_download, read_url
from gpuship.host.files import sha256_file
from gpuship.records import signature
from gpuship.records.manifest import Manifest, parse_channel, parse_manifest
from gpuship.records.target import Pack

_LARGEST_DOCUMENT = 32 << 20


class Origin:
    def __init__(self, source: str) -> None:
        if source.startswith("file://"):
            from urllib.request import url2pathname

            source = url2pathname(urllib.parse.urlsplit(source).path)
        self._is_web = source.startswith(("http://", "https://"))
        if "://" in source and not self._is_web:
            raise InputError(f"Cannot install from {source}.", "Give the store's https:// address, or a folder.")
        if self._is_web:
            self.address = source.rstrip("/")
        else:
            self.address = str(Path(source).expanduser().resolve())

    def version_on(self, channel: str) -> str:
        path = f"channels/{channel}.json"
        remedy = "Check that the address ends with the product's name, and the channel."
        data = self._read(path, InputError(f"{self.address} has no channel {channel}.", remedy))
        return parse_channel(data, f"{self.address}/{path}").version

    def manifest(self, version: str, public_key: bytes | None) -> Manifest:
        path = f"{version}/manifest.json"
        where = f"{self.address}/{path}"
        no_version = InputError(f"{self.address} has no version {version}.", "Check the address and the version.")
        data = self._read(path, no_version)
        if public_key is not None:
            no_signature = InstallError(f"{self.address} has no signature for {version}.", "Ask its publisher.")
            signature.verify(data, self._read(f"{path}.minisig", no_signature), public_key, where)
        manifest = parse_manifest(data, where)
        if manifest.version != version:
            raise InstallError(f"{where} is the manifest of {manifest.version}.", "Do not trust this store.")
        return manifest

    def fetch(self, pack: Pack) -> Path:
        if self._is_web:
            return cached_download(lambda: self._url(pack.path), pack.sha256, pack.file, pack.size)
        file = Path(self.address, pack.path)
        remedy = "The store is corrupt: run `gpuship verify` on it."
        if not file.is_file():
            raise InstallError(f"{file} is missing.", remedy)
        if sha256_file(file) != pack.sha256:
            raise InstallError(f"{file} does not have the SHA-256 in the manifest.", remedy)
        return file

    def _read(self, path: str, if_absent: GpushipError) -> bytes:
        try:
            if self._is_web:
                return read_url(self._url(path), _LARGEST_DOCUMENT)
            return Path(self.address, path).read_bytes()
        except (NotFoundError, FileNotFoundError, NotADirectoryError) as error:
            raise if_absent from error

    def _url(self, path: str) -> str:
        return f"{urllib.parse.quote(self.address, safe=':/%[]@')}/{urllib.parse.quote(path)}"
