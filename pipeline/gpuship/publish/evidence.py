"""Evidence that is added after a version was published. It counts only for the same tests on the same bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpuship import events
from gpuship.errors import StoreError
from gpuship.records import codec
from gpuship.records.documents import json_object
from gpuship.records.manifest import Manifest, ReleasedTarget
from gpuship.records.smoke import Evidence
from gpuship.records.target import pack_digests
from gpuship.store.lease import holding
from gpuship.store.product import Product

_FOLDER = "evidence"
_KNOWN = ".evidence"  # an empty file for each one there, so that a lost failure is missed


@dataclass(frozen=True)
class LaterEvidence:
    target: str
    evidence: tuple[Evidence, ...]


def counts_for(target: ReleasedTarget, later: Evidence) -> bool:
    if later.packs != pack_digests(target.packs):
        return False
    same = [each for each in target.evidence if each.definition == later.definition]
    if later.automatic:  # a machine that could not list the libraries published one entry for them all
        return bool(same)
    return any(each.test == later.test for each in same)


def with_evidence(manifest: Manifest, later: Sequence[LaterEvidence]) -> Manifest:
    return replace(manifest, targets=tuple(_extended(target, later) for target in manifest.targets))


def with_later_evidence(product: Product, manifest: Manifest) -> Manifest:
    """Refuses where a file is lost or altered, since it may have held a failure."""
    batches = [read(product, path) for path in paths_of(product, manifest.version)]
    return with_evidence(manifest, batches)


def paths_of(product: Product, version: str) -> list[str]:
    """The files that are there, and those that should be."""
    listed = [*product.files(version, _FOLDER), *product.files(version, _KNOWN)]
    return sorted({f"{version}/{_FOLDER}/{path.split('/', 2)[2]}" for path in listed})


def read(product: Product, path: str) -> LaterEvidence:
    note = path.replace(f"/{_FOLDER}/", f"/{_KNOWN}/", 1)
    remedy = f"Restore it from a copy. To do without it, delete both it and {note}."
    found = product.store.read(product.key(path))
    if found is None:
        raise StoreError(f"{product.address(path)} is missing.", remedy)
    try:
        document = json_object(found.data)
        batch = codec.from_json(LaterEvidence, document)
    except ValueError as error:
        raise StoreError(f"{product.address(path)} is not evidence: {error}.", remedy) from error
    if not path.endswith(_ending(document)):
        raise StoreError(f"{product.address(path)} is altered.", remedy)
    return batch


def news(targets: Sequence[ReleasedTarget], stored: Manifest) -> tuple[LaterEvidence, ...]:
    """What these targets' runs add to a version that has its later evidence."""
    published = {target.id: target for target in stored.targets}
    batches = []
    for target in targets:
        known = published[target.id]
        ran = [each for each in target.evidence if each.was_run and counts_for(known, each)]
        if new := tuple(each for each in ran if each not in known.evidence):
            batches.append(LaterEvidence(target.id, new))
    return tuple(batches)


def add(product: Product, version: str, batch: LaterEvidence) -> None:
    label = "-failed" if any(each.failed for each in batch.evidence) else ""
    name = batch.target + label + _ending(batch)
    product.store.put(product.key(version, _FOLDER, name), codec.dumps(batch), None)
    product.mark(version, _KNOWN, name)


def record_failures(product: Product, version: str, targets: Sequence[ReleasedTarget]) -> None:
    """Nothing is written unless a published test failed on the published bytes."""
    if not _failures(product, version, targets):
        return
    with holding(product.store, product.name, f"the record of a failure of {version}") as lease:
        for batch in _failures(product, version, targets):  # gc may have run meanwhile
            lease.confirm()
            add(product, version, batch)
    events.warn(
        f"{product.address(version)} is published. Its failure is now recorded there, so `promote` refuses it. "
        "No channel was moved: for that, run `gpuship rollback`."
    )


def warn_of_what_does_not_count(product: Product, ours: Manifest) -> None:
    """For a version that is published again, and whose tests passed here."""
    stored = with_later_evidence(product, product.existing(ours.version))
    published = {target.id: target for target in stored.targets}
    for target in ours.targets:
        known = published[target.id]
        own_runs = [each for each in target.evidence if each.was_run and not each.automatic]
        for test in dict.fromkeys(each.test for each in own_runs if not counts_for(known, each)):
            events.warn(
                f"{target.id}: {test!r} is not one of the tests that {ours.version} was published with, as they were "
                "then, so its evidence is not added."
            )
        for test in dict.fromkeys(each.test for each in known.evidence if each.failed):
            events.warn(f"{target.id}: the store holds a failure of {test!r}. {how_to_withdraw(ours.version)}")


def how_to_withdraw(version: str) -> str:
    folders = f"{version}/{_FOLDER} and {version}/{_KNOWN}"
    return f"If the machine was at fault and not the release, delete the *-failed-* file in both {folders}."


def _failures(product: Product, version: str, targets: Sequence[ReleasedTarget]) -> tuple[LaterEvidence, ...]:
    manifest = product.manifest(version)
    if manifest is None or product.was_removed(version):
        return ()
    identities = {target.id: target.identity for target in manifest.targets}
    same = [target for target in targets if identities.get(target.id) == target.identity]
    failed = [replace(target, evidence=tuple(each for each in target.evidence if each.failed)) for target in same]
    return news(failed, with_later_evidence(product, manifest))


def _extended(target: ReleasedTarget, later: Sequence[LaterEvidence]) -> ReleasedTarget:
    evidence = list(target.evidence)
    for batch in later:
        if batch.target == target.id:
            evidence += [each for each in batch.evidence if counts_for(target, each)]
    return replace(target, evidence=tuple(evidence))


def _ending(batch: object) -> str:
    """A file is named after its content."""
    return f"-{codec.digest(batch)[:16]}.json"
