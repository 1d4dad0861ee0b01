"""What `init` can tell about a CMake project by reading it."""

import re
from dataclasses import dataclass
from pathlib import Path

from gpuship.compat.names import capability
from gpuship.compat.promise import native_arch
from gpuship.errors import InputError
from gpuship.host.digests import walk

CUDA = "12.8"  # still serves Pascal, and drivers from 550

_NOT_OWN_FOLDER = re.compile(r"\..*|build.*|dist|third[_-]?party|3rdparty|external|extern|deps|tests?", re.IGNORECASE)
_EXTRA_SWITCH = re.compile(r"\w*_(G?TESTS?|TESTING|BENCHMARKS?|FUZZERS?|EXAMPLES?|DOCS?)", re.IGNORECASE)
_NEGATIVE_SWITCH = re.compile("NO_|DISABLE|WITHOUT|SKIP", re.IGNORECASE)
_GPU_SWITCH = re.compile("CUDA|GPU", re.IGNORECASE)

# Patterns for CMake's commands, which ignore letter case.
_PROJECT_NAME = r'\bproject\s*\(\s*"?([\w.+-]+)'
_REQUIRES_CUDA = r"\bproject\s*\([^)]*\bCUDA\b"
_USES_CUDA = r"(project|enable_language)\s*\([^)]*\bCUDA\b|find_package\s*\(\s*CUDA"
_ARCHITECTURES = r'\b(?:set\s*\(\s*CMAKE_|PROPERT(?:Y|IES)[^)]*?\b)CUDA_ARCHITECTURES([\s\d;"-]*)'
_SWITCH = r"\b(?:cmake_dependent_)?option\s*\(\s*(\w+)"
_INCLUDES_CTEST = r"include\s*\(\s*CTest"
_INSTALLS = r"\binstall\s*\(\s*TARGETS"
_PROGRAM = r'\badd_executable\s*\(\s*"?([\w.+-]+)(?![\w.+$:-])'
_SHARED_LIBRARY = r'\badd_library\s*\(\s*"?([\w.+-]+)"?\s+(?:SHARED|MODULE)(?!\s+IMPORTED)'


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
    declared_name = _first(_PROJECT_NAME, top)
    name = _safe_name(declared_name or folder.name)
    code = "\n".join([top, *_code_of_subfolders(folder)])
    code = code.replace("${PROJECT_NAME}", declared_name or name)
    switches = [switch for switch in _every(_SWITCH, code) if not _NEGATIVE_SWITCH.search(switch)]
    return Project(
        name=name,
        uses_cuda=bool(_every(_USES_CUDA, code)),
        cuda_option=_cuda_option(top, switches),
        gpus=_gpus(code),
        extras=_extras(code, switches),
        installs=bool(_every(_INSTALLS, code)),
        programs=_every(_PROGRAM, code),
        libraries=_every(_SHARED_LIBRARY, code),
    )


def _safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_+-]+", "-", text).strip("-+") or "app"


def _cuda_option(top: str, switches: list[str]) -> str | None:
    """The shortest switch that says CUDA, or else the shortest that says GPU."""
    if _every(_REQUIRES_CUDA, top):
        return None
    gpu_switches = [switch for switch in switches if _GPU_SWITCH.search(switch)]
    cuda_switches = [switch for switch in gpu_switches if "CUDA" in switch.upper()]
    return min(cuda_switches or gpu_switches, key=len, default=None)


def _gpus(code: str) -> tuple[str, ...]:
    """Those of the project's first list of architectures that the toolkit can compile for."""
    listed = _first(_ARCHITECTURES, code) or ""
    gpus = [capability(arch) for arch in re.findall(r"\b\d{2,3}\b", listed)]
    return tuple(gpu for gpu in gpus if native_arch(CUDA, gpu) == gpu)


def _extras(code: str, switches: list[str]) -> tuple[str, ...]:
    extras = [switch for switch in switches if _EXTRA_SWITCH.fullmatch(switch)]
    if _every(_INCLUDES_CTEST, code):
        extras.append("BUILD_TESTING")
    return tuple(extras)


def _code_of_subfolders(folder: Path) -> list[str]:
    def is_not_own(path: Path) -> bool:
        return path.is_dir() and _NOT_OWN_FOLDER.fullmatch(path.name) is not None

    return [_code(path) for name, path in sorted(walk(folder, is_not_own)) if name.endswith("/CMakeLists.txt")]


def _code(path: Path) -> str:
    """A CMake file without its comments."""
    return re.sub(r"#.*", "", path.read_text("utf-8-sig", "replace"))


def _every(pattern: str, code: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(pattern, code, re.IGNORECASE)))


def _first(pattern: str, code: str) -> str | None:
    return next(iter(_every(pattern, code)), None)
