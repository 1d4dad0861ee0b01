"""What `init` can tell about a CMake project by reading it."""

import re
from dataclasses import dataclass
from pathlib import Path

from gpuship.compat.names import capability
from gpuship.compat.promise import native_arch
from gpuship.errors import InputError
from gpuship.host.digests import walk

CUDA = "12.8"  # still serves Pascal, and drivers from 550
_NOT_OWN = re.compile(r"\..*|build.*|dist|third[_-]?party|3rdparty|external|extern|deps|tests?", re.IGNORECASE)
_EXTRA = re.compile(r"\w*_(G?TESTS?|TESTING|BENCHMARKS?|FUZZERS?|EXAMPLES?|DOCS?)", re.IGNORECASE)
_USES_CUDA = r"(project|enable_language)\s*\([^)]*\bCUDA\b|find_package\s*\(\s*CUDA"


@dataclass(frozen=True)
class Project:
    name: str
    uses_cuda: bool
    cuda_option: str | None  # the switch that turns it on, where it is optional
    gpus: tuple[str, ...]  # those that the project names itself
    extras: tuple[str, ...]  # switches for what a release does not need, and which often fetch more
    installs: bool
    programs: tuple[str, ...]
    libraries: tuple[str, ...]


def survey(folder: Path) -> Project:
    if not (folder / "CMakeLists.txt").is_file():
        raise InputError(f"{folder} has no CMakeLists.txt.", "Run `gpuship init` at the top of a CMake project.")
    top = _code(folder / "CMakeLists.txt")
    named = re.search(r'\bproject\s*\(\s*"?([\w.+-]+)', top, re.IGNORECASE)
    name = re.sub(r"[^A-Za-z0-9_+-]+", "-", named[1] if named else folder.name).strip("-+") or "app"
    files = walk(folder, lambda path: path.is_dir() and bool(_NOT_OWN.fullmatch(path.name)))
    code = "\n".join([top, *(_code(path) for name, path in sorted(files) if name.endswith("/CMakeLists.txt"))])
    code = code.replace("${PROJECT_NAME}", named[1] if named else name)

    def every(pattern: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(re.findall(pattern, code, re.IGNORECASE)))

    switches = every(r"\b(?:cmake_dependent_)?option\s*\(\s*(\w+)")
    switches = tuple(switch for switch in switches if not re.search("NO_|DISABLE|WITHOUT|SKIP", switch, re.IGNORECASE))
    options = [switch for switch in switches if re.search("CUDA|GPU", switch, re.IGNORECASE)]
    is_required = re.search(r"\bproject\s*\([^)]*\bCUDA\b", top, re.IGNORECASE)
    archs = " ".join(every(r"\b(?:set\s*\(\s*CMAKE_|PROPERT(?:Y|IES)[^)]*?\b)CUDA_ARCHITECTURES([\s\d;\"-]*)")[:1])
    gpus = (capability(arch) for arch in re.findall(r"\b\d{2,3}\b", archs))
    return Project(
        name=name,
        uses_cuda=bool(every(_USES_CUDA)),
        cuda_option=None
        if is_required
        else min(options, key=lambda o: ("CUDA" not in o.upper(), len(o)), default=None),
        gpus=tuple(gpu for gpu in gpus if native_arch(CUDA, gpu) == gpu),
        extras=tuple(
            filter(_EXTRA.fullmatch, switches + (("BUILD_TESTING",) if every(r"include\s*\(\s*CTest") else ()))
        ),
        installs=bool(every(r"\binstall\s*\(\s*TARGETS")),
        programs=every(r'\badd_executable\s*\(\s*"?([\w.+-]+)(?![\w.+$:-])'),
        libraries=every(r'\badd_library\s*\(\s*"?([\w.+-]+)"?\s+(?:SHARED|MODULE)(?!\s+IMPORTED)'),
    )


def _code(path: Path) -> str:
    return re.sub(r"#.*", "", path.read_text("utf-8-sig", "replace"))
