"""Whether a run's output and status are what a test asks for. Each rule returns what is wrong, or None."""

import math
import re

from gpuship.records.smoke import Compare, SmokeTest
from gpuship.work.process import Result

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:nan|inf(?:inity)?)\b|[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_SHOWN_LINES = 12


def fault(test: SmokeTest, result: Result, crash: str | None) -> str | None:
    output = text_of(result)
    if result.timed_out:
        return f"did not finish in {test.timeout:g} s"
    if crash:
        return crash
    if (result.status == 0) if test.exit is None else (result.status != test.exit):
        return f"exited with status {result.status}, not {'nonzero' if test.exit is None else test.exit}"
    if test.expect is not None and test.expect not in output:
        return f"did not print {test.expect!r}"
    if test.match is not None and not re.search(test.match, output, re.MULTILINE):
        return f"printed nothing that matches {test.match!r}"
    return None


def disagreement(compare: Compare, gpu: Result, cpu: Result) -> str | None:
    if compare.values is None:
        return None
    ours, theirs = _numbers(compare.values, gpu), _numbers(compare.values, cpu)
    if not ours or len(ours) != len(theirs):
        return f"printed {len(ours)} numbers that match {compare.values!r}, and the CPU command {len(theirs)}"
    for index, (one, other) in enumerate(zip(ours, theirs, strict=True), 1):
        if not math.isclose(one, other, rel_tol=compare.tolerance, abs_tol=compare.tolerance):
            return f"disagrees with the CPU in number {index}: {one:.10g} against {other:.10g}"
    return None


def speedup(compare: Compare, gpu: Result, cpu: Result) -> float | None:
    rates = [_numbers(compare.rate, result)[-1:] for result in (gpu, cpu)] if compare.rate else [[]]
    return rates[0][0] / rates[1][0] if all(rate and 0 < rate[0] < math.inf for rate in rates) else None


def slowness(compare: Compare, measured: float | None) -> str | None:
    if compare.rate and measured is None:
        return f"and its CPU command did not both print a speed that matches {compare.rate!r}"
    if compare.min_speedup and measured is not None and measured < compare.min_speedup:
        return f"is {measured:.2f}× as fast as the CPU, not {compare.min_speedup:g}×"
    return None


def with_output(problem: str, output: str) -> str:
    lines = output.strip().splitlines()[-_SHOWN_LINES:]
    return problem + "".join(f"\n  {line[:300]}" for line in lines)


def text_of(result: Result) -> str:
    return result.output.replace("\r\n", "\n")


def _numbers(pattern: str, result: Result) -> list[float]:
    """Those in the pattern's groups, or in all that it matches if it has none."""
    matches = re.finditer(pattern, text_of(result), re.MULTILINE)
    texts = (text for match in matches for text in match.groups() or [match[0]] if text)
    return [float(number) for text in texts for number in _NUMBER.findall(text)]
