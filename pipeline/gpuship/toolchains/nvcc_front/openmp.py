"""OpenMP in a CUDA file's host code, on GCC's runtime, which the part's C and C++ files use too."""

import re
from pathlib import Path

from gpuship.toolchains.nvcc_front.errors import RefusedError
from gpuship.toolchains.nvcc_front.kit import Kit

BRIDGE = "shim/openmp.bc"

_NAMED_LOCK = re.compile(r"(\.gomp_critical_user_\w+)\.var$", re.MULTILINE)
_UNBRIDGED_CALL = re.compile(r" U __kmpc_(?:omp_)?(\w+)")


def clang_flags(kit: Kit) -> list[str]:
    return [
        "-fopenmp-version=45",
        "-DGPUSHIP_OPENMP=201511",  # for the GPU's pass, which clang keeps OpenMP from
        # -Wp, is the one way to reach a single pass's own options. The optimizer would assume LLVM's runtime.
        *("-Xarch_host", f"-Wp,-mlink-builtin-bitcode,{kit.folder / BRIDGE},-mllvm,-openmp-opt-disable"),
    ]


def finish(kit: Kit, source: str, output: Path) -> None:
    symbols = kit.ask(kit.llvm("llvm-nm"), str(output))
    if call := _UNBRIDGED_CALL.search(symbols):
        raise RefusedError(
            f"an OpenMP construct in {source} ({call[1].replace('_', ' ')})",
            "Or move that code to a .cpp file, where GCC compiles all of OpenMP.",
        )
    # Under GCC's name for its lock, `critical(name)` keeps out the threads of a .cpp file too.
    if renames := [f"--redefine-sym={name}.var={name}" for name in _NAMED_LOCK.findall(symbols)]:
        kit.ask(kit.llvm("llvm-objcopy"), *renames, str(output))
