"""The flags of Microsoft's compiler. A project passes them for Windows, since nvcc needs that compiler there."""

import re
from pathlib import Path

from gpuship.toolchains.nvcc_front.errors import RefusedError

# Each pattern, with GCC's flags for it. None of them is also a flag of GCC's that means something else.
_EQUIVALENTS = {
    r"[/-]openmp(:\w+)?": r"-fopenmp",
    r"[/-]std:(c\+\+\d+)": r"-std=\1",
    r"[/-]arch:AVX": r"-mavx",
    r"[/-]arch:AVX2": r"-mavx2 -mfma",
    r"[/-]fp:fast": r"-ffast-math",
    r"[/-]O[x2]": r"-O2",
    r"[/-]Od": r"-O0",
    r"[/-]Z[i7]": r"-g",
    r"/O1": r"-Os",
    r"/w": r"-w",
}
# How it reports, which runtime it links, and switches that make it do what clang does anyway.
_NEEDLESS = re.compile(
    r"/(M[DT]d?|MP\d*|Wall|O[ity]-?)"
    r"|[/-](W[0-4X]-?|w[de1-4]\d+|EH[acsr-]+|bigobj|nologo|utf-8|permissive-|FS|FC|Ob\d|G[RSLFy]|RTC\w+|sdl"
    r"|fp:precise|arch:SSE2|(Zc|external|diagnostics):.+)"
)
_WITH_A_VALUE = ("/D", "/I", "/U")


def for_gcc(flag: str) -> list[str]:
    for pattern, replacement in _EQUIVALENTS.items():
        if found := re.fullmatch(pattern, flag):
            return found.expand(replacement).split()
    if _NEEDLESS.fullmatch(flag):
        return []
    if not flag.startswith("/") or Path(flag).exists():
        return [flag]
    if flag.startswith(_WITH_A_VALUE):
        return [f"-{flag[1:]}"]
    if "/" in flag[1:]:  # a file that is yet to be written
        return [flag]
    raise RefusedError(f"the flag {flag} of Microsoft's compiler", "Or pass that flag only `if(MSVC)`.")
