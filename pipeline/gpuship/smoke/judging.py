"""Whether a run's output and status are what a test asks for. Each rule returns what is wrong, or None."""

import math
import re

from gpuship.records.smoke import Compare, Exit, SmokeTest
from gpuship.work.process import Result

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:nan|inf(?:inity)?)\b|[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)


def fault(test: SmokeTest, result: Result) -> str | None:
    """Of a run that ended by itself, and did not crash."""
    output = text_of(result)
    has_right_status = result.status != 0 if test.exit == Exit.NONZERO else result.status == test.exit
    if not has_right_status:
        return f"exited with status {result.status}, not {test.exit}"
    if test.expect is not None and test.expect not in output:
        return f"did not print {test.expect!r}"
    if test.match is not None and not re.search(test.match, output, re.MULTILINE):
        return f"printed nothing that matches {test.match!r}"
    return None


def disagreement(compare: Compare, gpu: Result, cpu: Result) -> str | None:
    if compare.values is None:
        return None
    ours = _numbers(compare.values, gpu)
    theirs = _numbers(compare.values, cpu)
    if not ours or len(ours) != len(theirs):
        return f"printed {len(ours)} numbers that match {compare.values!r}, and the CPU command {len(theirs)}"
    for index, (one, other) in enumerate(zip(ours, theirs, strict=True), 1):
        if not math.isclose(one, other, rel_tol=compare.tolerance, abs_tol=compare.tolerance):
            return f"disagrees with the CPU in number {index}: {one:.10g} against {other:.10g}"
    return None


def speedup(compare: Compare, gpu: Result, cpu: Result) -> float | None:
    if compare.rate is None:
        return None
    gpu_rate = _rate(compare.rate, gpu)
    cpu_rate = _rate(compare.rate, cpu)
    if gpu_rate is None or cpu_rate is None:
        return None
    return gpu_rate / cpu_rate


def slowness(compare: Compare, measured: float | None) -> str | None:
    if compare.rate and measured is None:
        return f"and its CPU command did not both print a speed that matches {compare.rate!r}"
    if compare.min_speedup and measured is not None and measured < compare.min_speedup:
        return f"is {measured:.2f}× as fast as the CPU, not {compare.min_speedup:g}×"
    return None


def text_of(result: Result) -> str:
    return result.output.replace("\r\n", "\n")


def _rate(pattern: str, result: Result) -> float | None:
    found = _numbers(pattern, result)
    if found and 0 < found[-1] < math.inf:
        return found[-1]
    return None


def _numbers(pattern: str, result: Result) -> list[float]:
    """Those in the pattern's groups, or in all that it matches if it has none."""
    matches = re.finditer(pattern, text_of(result), re.MULTILINE)
    texts = (text for match in matches for text in match.groups() or [match[0]] if text)
    return [float(number) for text in texts for number in _NUMBER.findall(text)]
