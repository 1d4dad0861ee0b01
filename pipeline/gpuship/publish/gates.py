"""What a channel's `require:` asks of a version's evidence."""

from collections.abc import Iterator, Sequence

from gpuship.compat.names import gpu_label
from gpuship.compat.toolkits import family
from gpuship.errors import ReleaseError
from gpuship.records.manifest import Manifest, ReleasedTarget
from gpuship.records.smoke import best_evidence


def check_requirements(manifest: Manifest, channel: str | None, required: Sequence[str]) -> None:
    unmet = [f"\n  {target.id}: {line}" for target in manifest.targets for line in _unmet(target, required)]
    if unmet:
        asks = f"the channel {channel}, which requires {', '.join(required)}" if required else "release"
        raise ReleaseError(
            f"{manifest.name} {manifest.version} is not fit for {asks}:{''.join(unmet)}",
            "Run `gpuship smoke` on such a machine, bring its evidence here, and publish again.",
        )


def _unmet(target: ReleasedTarget, required: Sequence[str]) -> Iterator[str]:
    evidence = best_evidence(target.evidence)
    yield from (f"{each.test!r} failed" for each in evidence if each.failed)
    plain, machine = [each for each in evidence if not each.needs_gpu], f"{target.os} on {target.arch}"
    if {"run", "native"} & set(required) and not evidence:
        yield "it has no test"
    for each in plain:
        if each.kind == "not-run" and {"run", "native"} & set(required):
            yield f"{each.test!r} was not run ({each.reason}); it needs {machine}"
        elif each.kind == "emulated" and not each.room and "native" in required:
            yield f"{each.test!r} ran only under {each.runner}; it needs real {machine}"
    if "gpu" in required and family(target.toolkit).gpu:
        on_gpu = [each for each in evidence if each.needs_gpu and not each.room]
        if not on_gpu:
            yield "it has no `gpu: true` test"
        if missing := [repr(each.test) for each in on_gpu if each.kind != "gpu"]:
            yield f"{', '.join(missing)} did not run on a GPU; it needs {machine} with {_gpu_needed(target)}"


def _gpu_needed(target: ReleasedTarget) -> str:
    promise = target.supports
    if not promise.gpus:
        return f"a GPU that has {target.toolkit}"
    return f"driver {promise.driver} or newer and an NVIDIA GPU of {', '.join(map(gpu_label, promise.gpus))}"
