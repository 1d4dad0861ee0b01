"""Removes old versions, and the packs that no version uses."""

from dataclasses import dataclass

from gpuship import events
from gpuship.records.text import human_size
from gpuship.store.lease import holding
from gpuship.store.product import Product, versions_in


@dataclass(frozen=True)
class Collection:
    kept: tuple[str, ...]
    removed: tuple[str, ...]
    files: tuple[str, ...]  # manifests first
    size: int


def collect(product: Product, keep: int, *, dry_run: bool) -> Collection:
    plan = _plan(product, keep)
    if dry_run or not plan.files:
        _announce(plan)
        return plan
    with holding(product.store, product.name, "gc") as lease:
        plan = _plan(product, keep)
        _announce(plan)
        for version in plan.removed:
            lease.confirm()
            product.store.overwrite(product.key(".removed", version), b"")
        for path in plan.files:
            lease.confirm()
            product.store.delete(product.key(path))
        product.store.discard_unfinished(product.key(""))
    return plan


def _plan(product: Product, keep: int) -> Collection:
    files = product.files()
    gone = {path.removeprefix(".removed/") for path in files if path.startswith(".removed/")}
    manifests = {version: found for version in versions_in(files) if (found := product.manifest(version))}
    newest_first = sorted(manifests, key=lambda version: manifests[version].created, reverse=True)
    channels = [channel for name in product.channel_names() if (channel := product.channel(name)[0])]
    named = {version for channel in channels for version in (channel.version, channel.previous)}
    recent = [version for version in newest_first if version not in gone][:keep]
    kept = [version for version in newest_first if version in recent or version in named]
    removed = [version for version in newest_first if version not in kept]
    used = {pack.path for version in kept for pack in manifests[version].files}
    # A folder of ours with no manifest is a publish that never finished. Other folders are not ours to remove.
    ours = {folder for folder, _, name in (path.partition("/") for path in files) if name == ".pending"}
    doomed = ({*removed, *gone, *ours} - {*kept}) | {"packs"}
    paths = [path for path in files if "/" in path and path.partition("/")[0] in doomed and path not in used]
    paths.sort(key=lambda path: (not path.endswith("/manifest.json"), path.endswith("/.pending"), path))
    return Collection(tuple(kept), tuple(removed), tuple(paths), sum(files[path] for path in paths))


def _announce(plan: Collection) -> None:
    packs = sum(path.startswith("packs/") for path in plan.files)
    events.note(f"Keep: {', '.join(plan.kept) or 'nothing'}")
    events.note(
        f"Remove: {', '.join(plan.removed) or 'no version'}, and {packs} unused packs ({human_size(plan.size)} in all)"
    )
