"""Checks the small files in a version's folder against its manifest, and their signatures."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpuship.errors import InstallError
from gpuship.publish import extras
from gpuship.publish.faults import OLDER_GPUSHIP, RESTORE, Result, Unchecked, damaged
from gpuship.records import signature
from gpuship.records.audit import Finding, error
from gpuship.records.manifest import Manifest
from gpuship.store.product import MANIFEST, Product

_MEND = "Publish the same release again, with the gpuship and config that published it. Or restore it from a copy."
_MANIFEST_SIGNATURE = extras.signature_of(MANIFEST)


@dataclass(frozen=True)
class VersionFolder:
    product: Product
    manifest: Manifest

    def results(self, key: str | None) -> Iterator[Result]:
        """`key` is the public key that the caller trusts."""
        if self.manifest.extras:
            yield from (self._damaged(name, _MEND) for name in self.damaged_names())
        else:
            yield from self._of_an_older_gpuship()
        if self.manifest.public_key:
            yield from self._other_key(key)
        elif self.is_signed():
            yield from self._lone_signature(key)

    def damaged_names(self) -> list[str]:
        """Of the files that the manifest vouches for."""
        digests = {**self.manifest.extras, extras.CHECKSUMS: extras.digest_of(extras.checksums(self.manifest))}
        names = [name for name, digest in digests.items() if self._digest(name) != digest]
        if key := self.manifest.public_key:
            for name, comment in extras.signed_files(self.manifest).items():
                if not self._has_signature(name, comment, key, is_whole=name not in names):
                    names.append(extras.signature_of(name))
        return names

    def is_signed(self) -> bool:
        """An older gpuship said so only on the page."""
        if self.manifest.public_key or self._digest(_MANIFEST_SIGNATURE):
            return True
        return self.links_to(_MANIFEST_SIGNATURE)

    def links_to(self, path: str) -> bool:
        return f'href="{path}"'.encode() in self.content(extras.PAGE)

    def content(self, name: str) -> bytes:
        return self.product.content(self._path(name))

    def _has_signature(self, name: str, comment: str, key: str, *, is_whole: bool) -> bool:
        signed = self.content(extras.signature_of(name))
        if not is_whole:  # a damaged file says nothing against its signature
            return signature.is_well_formed(signed)
        return signature.is_as_signed(self.content(name), signed, key, comment)

    def _other_key(self, key: str | None) -> Iterator[Finding]:
        own = self.manifest.public_key
        if key and own and key != own:
            path = self._path(MANIFEST)
            message = f"{path} is signed by the key {signature.key_id(own)}, not by {signature.key_id(key)}."
            remedy = "If that key was yours, check this version with it and --version. If not, do not trust the files."
            yield error("altered", path, message, remedy)

    def _of_an_older_gpuship(self) -> Iterator[Result]:
        if self._digest(extras.CHECKSUMS) is None:
            yield self._damaged(extras.CHECKSUMS, _MEND)
        elif self.damaged_names():
            message = f"{self._path(extras.CHECKSUMS)} and {self._path(MANIFEST)} disagree."
            yield error("altered", self._path(extras.CHECKSUMS), message, "Restore them from a copy.")
        if self._digest(extras.PAGE) is None:
            yield self._damaged(extras.PAGE, _MEND)
        else:
            yield Unchecked(self._path(extras.PAGE), OLDER_GPUSHIP)
        if not self.is_signed():
            yield Unchecked(self._path(MANIFEST), OLDER_GPUSHIP)

    def _lone_signature(self, key: str | None) -> Iterator[Result]:
        """Of a manifest that names no key: an older gpuship signed it, or minisign itself."""
        signed = self.content(_MANIFEST_SIGNATURE)
        path = self._path(MANIFEST)
        if not signature.is_well_formed(signed):
            yield self._damaged(_MANIFEST_SIGNATURE, f"{RESTORE} Or sign {path} with `minisign -S`, if you trust it.")
        elif key is None:
            yield Unchecked(self._path(_MANIFEST_SIGNATURE), "its manifest names no key, so this needs --key")
        else:
            try:
                signature.verify(self.content(MANIFEST), signed, key.encode(), path)
            except InstallError as refusal:
                yield error("altered", path, refusal.message, refusal.remedy)

    def _damaged(self, name: str, remedy: str) -> Finding:
        return damaged(self.product, self._path(name), remedy)

    def _digest(self, name: str) -> str | None:
        return self.product.store.sha256(self.product.key(self._path(name)))

    def _path(self, name: str) -> str:
        return f"{self.manifest.version}/{name}"
