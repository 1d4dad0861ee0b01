"""Evidence under dist/. Each machine's has its own file name, so that folders from several can be merged."""

from collections.abc import Mapping, Sequence

from gpuship.host.files import read_record, write_atomically
from gpuship.records import codec
from gpuship.records.settings import Workspace
from gpuship.records.smoke import Evidence


class Ledger:
    def __init__(
        self, workspace: Workspace, target: str, packs: Sequence[str], test_digests: Mapping[str, str]
    ) -> None:
        self._folder = workspace.dist / "evidence" / target
        self._packs, self._test_digests = tuple(packs), test_digests
        self._all = {
            path: found for path in sorted(self._folder.glob("*.json")) if (found := read_record(Evidence, path))
        }

    @property
    def valid(self) -> list[Evidence]:
        """What was gathered on these very packs, with the tests as they are now."""
        return [each for each in self._all.values() if not self._why_void(each)]

    def why_again(self, test: str, room: str) -> str:
        earlier = [each for each in self._all.values() if (each.test, each.room) == (test, room)]
        return next((self._why_void(each) or "it has not passed here" for each in earlier), "it has not run yet")

    def record(self, evidence: Evidence) -> None:
        place = [evidence.test, evidence.room, evidence.runner, evidence.gpu]
        # "Not run" must never replace what another machine of the same kind ran.
        path = self._folder / f"{codec.digest([place, evidence.kind == 'not-run'])[:16]}.json"
        if self._all.get(path) != evidence:
            write_atomically(path, codec.dumps(evidence))
            self._all[path] = evidence

    def _why_void(self, evidence: Evidence) -> str:
        if evidence.packs != self._packs:
            return "the packs changed"
        return "the test changed" if evidence.test_digest != self._test_digests.get(evidence.test) else ""
