"""The answer to "does this code run on that GPU and driver?"."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpuship.records.enums import StrEnum


class CodeVerdict(StrEnum):
    """From the best to the worst."""

    NONE = "none"  # there is no GPU code to judge
    NATIVE = "native"
    JIT = "jit"  # the driver compiles it at the first start
    UNKNOWN = "unknown"
    FAILS = "fails"


_BADNESS = {verdict: place for place, verdict in enumerate(CodeVerdict)}


@dataclass(frozen=True)
class Verdict:
    gpu_code: CodeVerdict
    cuda_error: int = 0
    code: str = ""  # of the finding
    reason: str = ""  # follows the name of a file or target
    remedy: str = ""
    headline: str = ""  # the reason without its details, where it has any

    @property
    def runs(self) -> bool:
        return self.gpu_code in (CodeVerdict.NATIVE, CodeVerdict.JIT)

    @property
    def fails(self) -> bool:
        return self.gpu_code == CodeVerdict.FAILS

    @property
    def needs_jit(self) -> bool:
        return self.gpu_code == CodeVerdict.JIT

    @property
    def lacks_code(self) -> bool:
        """Whether the fault is the build's own, so that no change to the machine would mend it."""
        return self.code == "gpu-not-covered"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Among equals, one that has a finding."""
    return max(verdicts, key=lambda each: (_BADNESS[each.gpu_code], bool(each.code)), default=Verdict(CodeVerdict.NONE))


def best(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda each: _BADNESS[each.gpu_code])
