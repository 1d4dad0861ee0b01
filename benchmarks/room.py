"""What a bare room adds to a test: the same tests in it and on the host, in turns, through the whole smoke stage."""

import json
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from measure import GPUSHIP, ROOT, report, timed

from gpuship import events
from gpuship.matrix.planner import make_plan
from gpuship.release.run import open_run

PAIRS = 30
TARGET = "linux-x86_64-cpu"


def write_project(work: Path) -> Path:
    shutil.copytree(ROOT / "examples/nearest", work / "examples/nearest")
    shutil.copy(ROOT / "gpuship.lock", work)
    tests = [
        {"name": f"{place} {number}", "run": ["bin/nearest", "--version"], "bare": place == "room"}
        for number in range(PAIRS)
        for place in ("room", "host")
    ]
    head = (ROOT / "matrix.yaml").read_text().partition("\nsmoke:")[0]
    (work / "matrix.yaml").write_text(f"{head}\nsmoke: {json.dumps(tests)}\n")
    return work / "matrix.yaml"


def seconds_by_place(config: Path) -> dict[str, list[float]]:
    """Of each test's main run, from choosing its runner to its verdict."""
    seconds: dict[str, list[float]] = defaultdict(list)
    begun: dict[str, float] = {}

    def note(event: events.Event) -> None:
        if isinstance(event, events.Started):
            begun[event.subject] = time.perf_counter()
        elif isinstance(event, events.Finished) and not event.subject.endswith(")"):
            seconds[event.subject.split()[1]].append(time.perf_counter() - begun[event.subject])

    with events.listening(note), open_run(make_plan(config, version="1", targets=[TARGET])) as run:
        (outcome,) = run.through((events.Stage.BUNDLE, events.Stage.SMOKE))
    main_runs = [each for each in outcome.evidence or () if not each.room]
    assert [(each.passed, each.bare) for each in main_runs] == [(True, True), (True, False)] * PAIRS
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        config = write_project(Path(scratch))
        timed([*GPUSHIP, "bundle", "--version", "1", "--target", TARGET], Path(scratch))
        seconds = seconds_by_place(config)
    room, host = (statistics.median(seconds[place]) for place in ("room", "host"))
    report("a test in a bare room", f"{room:.3f} s, {room - host:.3f} s more than on the host ({room / host:.1f}×)")
    report("the first of them", f"{seconds['room'][0]:.3f} s")
