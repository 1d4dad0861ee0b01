"""What `--key` says of whole versions: which are signed, and whether those of a later format are genuine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpuship.errors import NewerFormatError
from gpuship.publish import extras
from gpuship.publish.catalogue import Catalogue
from gpuship.publish.faults import Result, Unchecked, damaged
from gpuship.publish.verify_version import VersionFolder
from gpuship.records import signature
from gpuship.records.audit import Finding, error
from gpuship.records.documents import json_object
from gpuship.store.product import MANIFEST, PENDING, Product, names_under

_DISTRUST = "Check the key. If it is right, do not trust the files."


@dataclass(frozen=True)
class Standing:
    version: str
    created: str | None
    is_signed: bool
    is_of_later_format: bool = False


def standings(product: Product, catalogue: Catalogue) -> list[Standing]:
    """Oldest first. One with no date comes last, where it is not excused for being unsigned."""
    found = [
        Standing(each.version, each.created, VersionFolder(product, each).is_signed())
        for each in catalogue.oldest_first
    ]
    for version, refusal in catalogue.unreadable.items():
        if isinstance(refusal, NewerFormatError):
            found.append(_standing_of_later_format(product, catalogue, version))
    return sorted(found, key=lambda each: (each.created is None, each.created or ""))


@dataclass(frozen=True)
class LaterFormats:
    """A forger can claim a later format too, so the signatures are checked without reading the manifest."""

    product: Product
    catalogue: Catalogue
    key: str

    def results(self, versions: Iterable[Standing], only: str | None) -> Iterator[Result]:
        signed = [each for each in versions if each.is_signed]
        for each in signed:
            if each.is_of_later_format and only in (None, each.version):
                yield from self._of_version(each.version)
                if each is signed[-1]:
                    yield from self._of_product(each.version)

    def _of_version(self, version: str) -> Iterator[Finding]:
        names = names_under(version, self.catalogue.paths)
        for name in extras.signable_among(names):
            yield from self._check(f"{version}/{name}", extras.comment_for(self.product.name, version, name))

    def _of_product(self, version: str) -> Iterator[Result]:
        """Its installers are copies of those of the last signed version."""
        names = names_under(version, self.catalogue.paths)
        if extras.INSTALLER in self.catalogue.paths:
            names.append(extras.INSTALLER)
        for name in filter(extras.is_installer, extras.signable_among(names)):
            faults = list(self._check(name, extras.comment_for(self.product.name, version, name)))
            if faults and self._lags(version, name):
                yield Unchecked(name, f"the publish of {version} has not finished")
            else:
                yield from faults

    def _lags(self, version: str, name: str) -> bool:
        """An unfinished publish leaves no installer, or that of some version."""
        if f"{version}/{PENDING}" not in self.catalogue.paths:
            return False
        content = self.product.content(name)
        versions = [*self.catalogue.manifests, *self.catalogue.unreadable]
        return not content or any(self.product.content(each, name) == content for each in versions)

    def _check(self, path: str, comment: str) -> Iterator[Finding]:
        signature_path = extras.signature_of(path)
        lost = [each for each in (path, signature_path) if each not in self.catalogue.paths]
        if lost:
            yield damaged(self.product, lost[0], "Restore it from a copy. Until then, do not trust the files.")
        elif not signature.holds(self.product.content(path), self.product.content(signature_path), self.key, comment):
            message = f"{path} is not what the key {signature.key_id(self.key)} signed."
            yield error("altered", path, message, _DISTRUST)


def _standing_of_later_format(product: Product, catalogue: Catalogue, version: str) -> Standing:
    document = json_object(product.content(version, MANIFEST))
    created = document.get("created")
    has_signature = any(map(extras.is_signature, names_under(version, catalogue.paths)))
    is_signed = has_signature or bool(document.get("public_key"))
    return Standing(version, created if isinstance(created, str) else None, is_signed, is_of_later_format=True)
