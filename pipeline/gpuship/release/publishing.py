"""From a run's outcomes to a published version."""

from collections.abc import Sequence

from gpuship import events
from gpuship.archives.pack import listing
from gpuship.errors import InputError
from gpuship.host.files import fresh_folder, read_record, remove_tree, write_atomically
from gpuship.host.secrets import read_secret
from gpuship.matrix.version import source_commit
from gpuship.publish.publisher import Published, archive_path, publish
from gpuship.records import codec
from gpuship.records.manifest import FORMAT, Manifest
from gpuship.records.plan import Plan
from gpuship.records.target import Pack, pack_digests
from gpuship.release.outcome import Outcome
from gpuship.work.packs import is_present, lay_out, write_pack


def check_publishable(plan: Plan, *, partial: bool, dry_run: bool) -> None:
    """What would stop the publish, said before hours of building."""
    if plan.left_out and not partial:
        raise InputError(
            f"This would publish {plan.version} without {', '.join(plan.left_out)}, and a version never changes.",
            "Add --partial to do so, or use `gpuship smoke` to stop short of publishing.",
        )
    if plan.publish.key and not dry_run:
        read_secret(plan.publish.key, plan.workspace.root)


def publish_outcomes(plan: Plan, outcomes: Sequence[Outcome], *, dry_run: bool) -> Published:
    targets = tuple(outcome.released(_archive(plan, outcome)) for outcome in outcomes)
    manifest = Manifest(FORMAT, plan.name, plan.version, targets, source_commit(plan.workspace.root))
    return publish(manifest, plan.publish, plan.workspace, dry_run=dry_run)


def _archive(plan: Plan, outcome: Outcome) -> Pack | None:
    name, target, workspace = outcome.planned.archive, outcome.planned.target, plan.workspace
    if name is None:
        return None
    folder = workspace.build / "archives" / target.id
    record = folder / f"{codec.digest([name, pack_digests(outcome.packs)])[:16]}.json"
    archive = read_record(Pack, record)
    if archive is None or not is_present(archive, workspace):
        with events.step(events.Stage.ARCHIVE, target.id, "its packs or name changed"):
            tree = lay_out(outcome.packs, workspace, fresh_folder(folder) / "tree")
            archive = write_pack(listing(tree), name, target.os, workspace)
        remove_tree(tree)
        write_atomically(record, codec.dumps(archive))
    return archive_path(plan.version, archive)
