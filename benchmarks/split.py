"""The sample's CUDA part with `split: gpu`: its slowest job and its download, against the unsplit target's."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from measure import GPUSHIP, ROOT, report, timed

TARGET = "linux-x86_64-cuda-12.8"


def slowest_job_and_largest_pack(work: Path, *, split: bool) -> tuple[float, int, int]:
    shutil.copytree(ROOT / "examples/nearest", work / "examples/nearest")
    shutil.copy(ROOT / "gpuship.lock", work)
    config = (ROOT / "matrix.yaml").read_text()
    (work / "matrix.yaml").write_text(config.replace("optional: true", "split: gpu") if split else config)

    def ask(task: str) -> dict[str, list[dict[str, list[dict[str, int]]]]]:
        reply = subprocess.run([*GPUSHIP, task, "--json", "--target", f"{TARGET}*"], cwd=work, capture_output=True)
        return json.loads(reply.stdout)

    jobs = [part["id"] for part in ask("plan")["parts"] if str(part["id"]).startswith("cuda")]
    slowest = max(timed([*GPUSHIP, "bundle", "--part", str(id)], work, {"CCACHE_DIR": f"{work}/cache"}) for id in jobs)
    targets = ask("bundle")["targets"]
    backend = max(pack["size"] for target in targets for pack in target["packs"] if "-cuda-" in str(pack["path"]))
    return slowest, backend, max(sum(pack["size"] for pack in target["packs"]) for target in targets)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        whole, split = (slowest_job_and_largest_pack(Path(scratch, str(each)), split=each) for each in (False, True))
    for index, (label, unit) in enumerate((("slowest job", "s"), ("backend's pack", "B"), ("whole download", "B"))):
        report(
            f"split: {label}",
            f"{split[index]:.0f} {unit}, {split[index] / whole[index]:.0%} of {whole[index]:.0f} {unit}",
        )
