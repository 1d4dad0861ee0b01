"""After any sequence of changes, the packs are those of a clean build in another folder.

GPUSHIP_TEST_SEEDS=1,2,3 and GPUSHIP_TEST_ROUNDS=4 make it longer. A round makes each kind of change once.
"""

import os
import random
import shutil

import pytest

from kit.changes import KINDS, Author, clean_copy

SEEDS = os.environ.get("GPUSHIP_TEST_SEEDS", "0").split(",")
ROUNDS = int(os.environ.get("GPUSHIP_TEST_ROUNDS", "1"))


def packs(project, env):
    (target,) = project.json("bundle", "--version", "1", env=env)["targets"]
    return tuple(pack["sha256"] for pack in target["packs"])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cache_never_changes_the_bytes(tmp_path, seed):
    chance = random.Random(seed)
    warm = {"CCACHE_DIR": str(tmp_path / "warm")}
    cold = {"CCACHE_DIR": str(tmp_path / "cold")}
    author = Author(tmp_path / "project", chance, warm)
    seen = {packs(author.project, warm)}
    steps = [kind for _ in range(ROUNDS) for kind in chance.sample(KINDS, len(KINDS))]
    for count, kind in enumerate(steps, 1):
        getattr(author, kind)()
        shutil.rmtree(tmp_path / "cold", ignore_errors=True)
        clean = packs(clean_copy(author.project, tmp_path / "an other" / "place"), cold)
        assert packs(author.project, warm) == clean, steps[:count]
        seen.add(clean)
    assert len(seen) > len(steps) / 2, "most changes should reach the packs"
