"""Reads a product from the web or from a folder."""

import urllib.parse
from pathlib import Path

from gpuship.errors import InputError, InstallError, NotFoundError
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
        self.address = source.rstrip("/") if self._is_web else str(Path(source).expanduser().resolve())

    def version_on(self, channel: str) -> str:
        path = f"channels/{channel}.json"
        remedy = "Check that the address ends with the product's name, and the channel."
        return parse_channel(self._read(path, f"has no channel {channel}", remedy), f"{self.address}/{path}").version

    def manifest(self, version: str, public_key: bytes | None) -> Manifest:
        path = f"{version}/manifest.json"
        data = self._read(path, f"has no version {version}", "Check the address and the version.")
        if public_key is not None:
            signed = self._read(
                f"{path}.minisig", f"has no signature for {version}", "Ask its publisher.", InstallError
            )
            signature.verify(data, signed, public_key, f"{self.address}/{path}")
        manifest = parse_manifest(data, f"{self.address}/{path}")
        if manifest.version != version:
            raise InstallError(
                f"{self.address}/{path} is the manifest of {manifest.version}.", "Do not trust this store."
            )
        return manifest

    def fetch(self, pack: Pack) -> Path:
        if self._is_web:
            return cached_download(lambda: self._url(pack.path), pack.sha256, pack.file, pack.size)
        file = Path(self.address, pack.path)
        if not file.is_file() or sha256_file(file) != pack.sha256:
            problem = "does not have the SHA-256 in the manifest" if file.is_file() else "is missing"
            raise InstallError(f"{file} {problem}.", "The store is corrupt: run `gpuship verify` on it.")
        return file

    def _read(self, path: str, absent: str, remedy: str, kind: type[InputError | InstallError] = InputError) -> bytes:
        try:
            return (
                read_url(self._url(path), _LARGEST_DOCUMENT) if self._is_web else Path(self.address, path).read_bytes()
            )
        except (NotFoundError, FileNotFoundError, NotADirectoryError) as error:
            raise kind(f"{self.address} {absent}.", remedy) from error

    def _url(self, path: str) -> str:
        return f"{urllib.parse.quote(self.address, safe=':/%[]@')}/{urllib.parse.quote(path)}"
