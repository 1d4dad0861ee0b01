"""A whole target as one tar or zip file."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpuship import events
from gpuship.archives.pack import listing
from gpuship.host.files import fresh_folder, remove_tree
from gpuship.host.sealed import read_sealed, write_sealed
from gpuship.records import codec
from gpuship.records.plan import PlannedTarget
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack, pack_digests
from gpuship.version import CODE_INPUT, code_digest
from gpuship.work.packs import is_present, lay_out, write_pack


@dataclass(frozen=True)
class ArchiveOutput:
    workspace: Workspace

    def applies_to(self, planned: PlannedTarget) -> bool:
        return planned.archive is not None

    def make(self, planned: PlannedTarget, packs: Sequence[Pack]) -> Pack:
        """One that was made from the same packs, under the same name, is not made again."""
        assert planned.archive is not None
        folder = self.workspace.build / "archives" / planned.target.id
        inputs = codec.digest([code_digest(), planned.archive, pack_digests(packs)])
        record = folder / f"{inputs[:16]}.json"
        earlier = read_sealed(Pack, record)
        if earlier and is_present(earlier, self.workspace):
            return earlier
        with events.step(events.Stage.ARCHIVE, planned.target.id, f"its packs, its name or {CODE_INPUT} changed"):
            tree = lay_out(packs, self.workspace, fresh_folder(folder) / "tree")
            archive = write_pack(listing(tree), planned.archive, planned.target.os, self.workspace)
        remove_tree(tree)
        write_sealed(record, archive)
        return archive
