"""One product's folder in a store, and the names of the things in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpuship.compat.tables import nearest
from gpuship.errors import InputError, StoreError
from gpuship.records import codec
from gpuship.records.manifest import Channel, Manifest, ReleasedTarget, parse_channel, parse_manifest
from gpuship.records.smoke import Evidence
from gpuship.records.target import pack_digests
from gpuship.store.base import Store


@dataclass(frozen=True)
class LaterEvidence:
    target: str
    evidence: tuple[Evidence, ...]


@dataclass(frozen=True)
class Product:
    store: Store
    name: str

    def key(self, *steps: str) -> str:
        return "/".join((self.name, *steps))

    def address(self, *steps: str) -> str:
        return f"{self.store.location}/{self.key(*steps)}"

    def files(self, *folder: str) -> dict[str, int]:
        """Sizes, by path under the product."""
        return {key.removeprefix(self.key("")): size for key, size in self.store.list(self.key(*folder, ""))}

    def manifest(self, version: str) -> Manifest | None:
        found = self.store.read(self.key(version, "manifest.json"))
        return parse_manifest(found.data, self.address(version, "manifest.json")) if found else None

    def existing(self, version: str) -> Manifest:
        manifest = self.manifest(version)
        if manifest is None or self.was_removed(version):
            known = versions_in(self.files())
            hint = nearest(version, known) if known else "Publish it first."
            raise InputError(f"{self.address()} has no version {version}.", hint)
        return manifest

    def was_removed(self, version: str) -> bool:
        return self.store.stat(self.key(".removed", version)) is not None

    def channel(self, name: str) -> tuple[Channel | None, str | None]:
        found = self.store.read(self.key("channels", f"{name}.json"))
        return (
            (parse_channel(found.data, self.address("channels", f"{name}.json")), found.tag) if found else (None, None)
        )

    def channel_names(self) -> list[str]:
        return sorted(path.removeprefix("channels/").removesuffix(".json") for path in self.files("channels"))

    def move_channel(self, name: str, version: str) -> Channel:
        while True:
            before, tag = self.channel(name)
            if before and before.version == version:
                return before
            after = Channel(version, before.version if before else None)
            if self.store.swap(self.key("channels", f"{name}.json"), codec.dumps(after), tag):
                return after

    def with_later_evidence(self, manifest: Manifest) -> Manifest:
        later = list(self._later_evidence(manifest.version))

        def extended(target: ReleasedTarget) -> ReleasedTarget:
            added = (each for batch in later if batch.target == target.id for each in batch.evidence)
            valid = (each for each in added if each.packs == pack_digests(target.packs))
            return replace(target, evidence=(*target.evidence, *valid))

        return replace(manifest, targets=tuple(map(extended, manifest.targets)))

    def _later_evidence(self, version: str) -> Iterator[LaterEvidence]:
        for path in sorted(self.files(version, "evidence")):
            found = self.store.read(self.key(path))
            try:
                yield codec.loads(LaterEvidence, found.data if found else b"")
            except ValueError as error:
                raise StoreError(f"{self.address(path)} is not evidence: {error}.", "Delete it.") from error


def versions_in(files: dict[str, int]) -> list[str]:
    paths = (path.partition("/") for path in files)
    return sorted(version for version, _, rest in paths if rest == "manifest.json" and version[0] != ".")
