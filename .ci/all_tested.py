"""Fails unless all eight targets of the sample's manifest ran every run that needs no GPU, in a bare room."""

import json
import sys
from pathlib import Path

targets = json.loads(Path(sys.argv[1]).read_text())["targets"]
if len(targets) != 8:
    sys.exit(f"The manifest has {len(targets)} targets.")
for target in targets:
    runs = [each for each in target["evidence"] if not each["needs_gpu"]]
    short = [each for each in runs if not (each["passed"] and each["bare"])]
    if short or all(each["automatic"] for each in runs):
        sys.exit(f"{target['id']} was not wholly tested in a bare room: {short}")
print("All eight targets passed their tests in a bare room.")
