"""Keeps build/ and dist/ from growing with every rebuild."""

from gpuship.host.files import read_record, remove_tree
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack
from gpuship.records.work import Bundled


def prune(workspace: Workspace) -> None:
    bundles = (read_record(Bundled, path) for path in (workspace.dist / "parts").glob("*.json"))
    archives = (read_record(Pack, path) for path in (workspace.build / "archives").glob("*/*.json"))
    packs = [*(pack for bundled in bundles if bundled for pack in bundled.packs), *filter(None, archives)]
    used = {pack.sha256[:16] for pack in packs}
    for path in (*(workspace.dist / "packs").glob("*"), *workspace.unpacked.glob("*")):
        if path.name[:16] not in used:
            remove_tree(path) if path.is_dir() else path.unlink()
