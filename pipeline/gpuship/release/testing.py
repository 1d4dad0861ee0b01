"""A run that ends with its tests. It is no success if none of them could run."""

from gpuship.errors import ReleaseError
from gpuship.events import Stage
from gpuship.release.conclusion import Conclusion, all_held
from gpuship.release.outcome import Outcome
from gpuship.release.run import Run


def run_tests(run: Run, *, allow_not_run: bool) -> Conclusion:
    outcomes = run.through((Stage.BUNDLE, Stage.SMOKE))
    is_untested = all_held(outcomes) and not any(map(_passed_a_test, outcomes))
    if is_untested and not allow_not_run:
        remedy = "Add `smoke` tests, and see `gpuship doctor` for what this machine lacks."
        return Conclusion(outcomes, error=ReleaseError("No test ran at all.", remedy))
    return Conclusion(outcomes)


def _passed_a_test(outcome: Outcome) -> bool:
    """Only the config's own tests count."""
    return any(evidence.passed and not evidence.automatic for evidence in outcome.evidence or ())
