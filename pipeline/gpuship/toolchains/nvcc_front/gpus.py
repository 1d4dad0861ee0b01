"""Which GPUs a command compiles for."""

import re
from dataclasses import dataclass, field

from gpuship.toolchains.nvcc_front.errors import FrontError, RefusedError

_NAME = re.compile(r"(?P<kind>sm|compute|lto)_(?P<gpu>\d+[af]?)")
_MEANING_THE_PROMISE = ("all", "all-major", "native")


@dataclass
class Gpus:
    """Each is a number such as 75 or 90a. clang makes native code for all of them, and PTX where it is asked for."""

    has_ptx: dict[str, bool] = field(default_factory=dict)

    def add(self, name: str) -> None:
        """sm_75 is native code, and compute_75 is PTX."""
        kind, gpu = _parse(name)
        self.has_ptx[gpu] = self.has_ptx.get(gpu, False) or kind == "compute"

    def add_arch(self, name: str, promised: str) -> None:
        """What -arch means with no -code."""
        if name in _MEANING_THE_PROMISE:
            self.add_promised(promised)
        else:
            self.has_ptx[_parse(name)[1]] = True

    def add_gencode(self, text: str) -> None:
        """Such as arch=compute_75,code=[sm_75,compute_75]."""
        codes = re.findall(r"\w+", re.sub(r"arch=\W*\w+|code=", "", text))
        if not codes:
            raise FrontError(f"-gencode {text} names no code.", "Write it as arch=compute_75,code=sm_75.")
        for name in codes:
            self.add(name)

    def add_promised(self, architectures: str) -> None:
        """As CMake lists them: 75-real;80."""
        for entry in filter(None, architectures.split(";")):
            gpu, _, suffix = entry.partition("-")
            self.add(f"sm_{gpu}" if suffix == "real" else f"compute_{gpu}")

    def drop_ptx(self, name: str) -> None:
        for gpu in self.has_ptx:
            if name in ("all", f"sm_{gpu}"):
                self.has_ptx[gpu] = False

    def oldest(self) -> "Gpus":
        gpu = min(self.has_ptx, key=lambda name: int(name.rstrip("af")))
        return Gpus({gpu: True})

    def clang_flags(self) -> list[str]:
        flags = []
        for gpu, has_ptx in self.has_ptx.items():
            flags.append(f"--cuda-gpu-arch=sm_{gpu}")
            if not has_ptx:
                flags.append(f"--no-cuda-include-ptx=sm_{gpu}")
        return flags


def _parse(name: str) -> tuple[str, str]:
    found = _NAME.fullmatch(name)
    if not found:
        raise FrontError(f"{name!r} is no GPU architecture.", "Write it as sm_75 or compute_75.")
    if found["kind"] == "lto":
        raise RefusedError(f"link-time optimization of device code ({name})", f"Or write sm_{found['gpu']}.")
    return found["kind"], found["gpu"]
