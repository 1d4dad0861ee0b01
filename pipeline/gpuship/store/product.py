"""One product's folder in a store, and the names of the things in it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gpuship.compat.tables import nearest
from gpuship.errors import InputError
from gpuship.records.manifest import Channel, Manifest, channel_bytes, parse_channel, parse_manifest
from gpuship.store.base import Store, tag_of

MANIFEST = "manifest.json"
PENDING = ".pending"  # in a version's folder from before its first file until the channel has moved
REMOVED = ".removed"  # a folder with an empty file for each version that gc took
KNOWN_CHANNELS = ".channels"  # a folder with an empty file for each channel, so that a lost one is missed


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
        listed = self.store.list(f"{self.key(*folder)}/")
        return {key.removeprefix(f"{self.name}/"): size for key, size in listed}

    def content(self, *steps: str) -> bytes:
        """Empty for a file that is not there."""
        found = self.store.read(self.key(*steps))
        if found is None:
            return b""
        return found.data

    def manifest(self, version: str) -> Manifest | None:
        found = self.store.read(self.key(version, MANIFEST))
        if found is None:
            return None
        return parse_manifest(found.data, self.address(version, MANIFEST))

    def existing(self, version: str) -> Manifest:
        manifest = self.manifest(version)
        if manifest is None or self.was_removed(version):
            known = versions_in(self.files())
            hint = nearest(version, known) if known else "Publish it first."
            raise InputError(f"{self.address()} has no version {version}.", hint)
        return manifest

    def was_removed(self, version: str) -> bool:
        return self.store.stat(self.key(REMOVED, version)) is not None

    def channel(self, name: str) -> Channel | None:
        found = self.store.read(self.key(channel_path(name)))
        if found is None:
            return None
        return parse_channel(found.data, self.address(channel_path(name)))

    def channel_names(self) -> list[str]:
        return sorted(path.removeprefix("channels/").removesuffix(".json") for path in self.files("channels"))

    def move_channel(self, name: str, version: str, stays: Callable[[str], object] | None = None) -> Channel:
        """Returns it as it is then. `stays` is asked whether the channel keeps the version that it names."""
        path = channel_path(name)
        while True:  # until nobody else wrote between the read and the swap
            found = self.store.read(self.key(path))
            moved = Channel(version)
            if found:
                before = parse_channel(found.data, self.address(path))
                if before.version == version or (stays and stays(before.version)):
                    return before
                moved = Channel(version, previous=before.version)
            if self.store.swap(self.key(path), channel_bytes(moved), tag_of(found)):
                self.mark(KNOWN_CHANNELS, name)
                return moved

    def mark(self, *steps: str) -> None:
        """Makes an empty file, unless it is there."""
        if self.store.stat(self.key(*steps)) is None:
            self.store.put(self.key(*steps), b"", None)


def channel_path(name: str) -> str:
    return f"channels/{name}.json"


def versions_in(paths: Iterable[str]) -> list[str]:
    return [folder for folder in folders_with(MANIFEST, paths) if not folder.startswith(".")]


def folders_with(file: str, paths: Iterable[str]) -> list[str]:
    """The product's own folders that directly hold a file of this name."""
    folders = []
    for path in paths:
        folder, _, rest = path.partition("/")
        if rest == file:
            folders.append(folder)
    return sorted(folders)


def names_under(folder: str, paths: Iterable[str]) -> list[str]:
    return sorted(path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/"))
