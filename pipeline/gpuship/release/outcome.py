"""How far each target got, and the manifest that follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpuship.errors import GpushipError
from gpuship.records.audit import AuditReport
from gpuship.records.manifest import ReleasedTarget
from gpuship.records.plan import PlannedTarget
from gpuship.records.smoke import Evidence
from gpuship.records.target import Pack
from gpuship.records.work import Bundled


@dataclass
class Outcome:
    planned: PlannedTarget
    errors: list[GpushipError] = field(default_factory=list)
    bundles: Mapping[str, Bundled] = field(default_factory=dict)  # by the part's name
    audit: AuditReport | None = None
    evidence: Sequence[Evidence] | None = None
    seconds: float = 0

    @property
    def ok(self) -> bool:
        failed_tests = any(each.failed for each in self.evidence or ())
        return not (self.errors or self.failed_audit or failed_tests)

    @property
    def failed_audit(self) -> bool:
        return self.audit is not None and bool(self.audit.errors)

    @property
    def packs(self) -> tuple[Pack, ...]:
        packs: dict[str, Pack] = {}
        for name, bundled in self.bundles.items():
            for pack in bundled.packs:
                so_far = packs.get(pack.path, pack)
                packs[pack.path] = replace(pack, needed_by=(*so_far.needed_by, name))
        return tuple(sorted(packs.values(), key=lambda pack: pack.kind))

    def released(self, archive: Pack | None) -> ReleasedTarget:
        assert self.audit is not None
        target = self.planned.target
        return ReleasedTarget(
            target.id,
            target.os,
            target.arch,
            target.toolkit,
            replace(target.supports, glibc=target.supports.glibc or self.audit.glibc),
            packs=self.packs,
            evidence=tuple(self.evidence or ()),
            gpu_code=self.audit.gpu_code,
            machine_libraries=self.audit.machine_libraries,
            waived=self.audit.waived,
            compilers={name: bundled.compiler for name, bundled in self.bundles.items()},
            toolchains={tool: v for bundled in self.bundles.values() for tool, v in bundled.toolchains.items()},
            archive=archive,
        )
