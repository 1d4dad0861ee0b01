"""What nvcc's and clang's routes share: the toolkit's packages, and which of NVIDIA's libraries a part uses."""

import functools
import json
import re

from gpuship.compat import libraries
from gpuship.compat.libraries import LibraryFamily
from gpuship.compat.names import sm
from gpuship.compat.toolkits import toolkit_version
from gpuship.records.plan import Platform
from gpuship.toolchains.toolbox import package_name
from gpuship.toolchains.toolchain import Request, Toolchain

RUNTIME = "cudart"  # the family that every part gets

_NVML = "nvml"  # comes with the driver, so it is in no family
_FILES_THAT_NAME_LIBRARIES = ("CMakeLists.txt", ".cmake", ".cu")
_CMAKE_COMMENT = re.compile(r"^\s*#(?!\s*include).*", re.MULTILINE)
_LINKED_LIBRARY = re.compile(r'(?:CUDA::|[\s"]-l)(\w+)')


def version_spec(platform: Platform) -> str:
    """Holds every other package of a request to the target's toolkit."""
    return f"cuda-version={toolkit_version(platform.toolkit)}"


def toolkit_specs(request: Request, *, driver_stub: bool) -> list[str]:
    """The compiler and its headers, without the large libraries."""
    specs = [version_spec(request.platform), "cuda-nvcc-impl", "cuda-cudart-dev"]
    specs += [spec for spec in request.libs if spec.startswith("cuda-")]
    if _is_used(_NVML, request):
        specs.append("cuda-nvml-dev")
    if driver_stub:
        specs.append("cuda-driver-dev")
    return list(dict.fromkeys(specs))


def claim_libs(toolchain: Toolchain) -> None:
    """NVIDIA's packages among the part's `libs` go with the toolkit, where CMake looks for them."""
    toolchain.toolkit_libs += [spec for spec in toolchain.request.libs if _is_nvidias(spec)]
    toolchain.lib_constraints.append(version_spec(toolchain.platform))


def wanted_families(request: Request) -> list[LibraryFamily]:
    """NVIDIA's libraries, besides the runtime, that the part uses or lists in `libs`."""
    wanted = []
    for family in libraries.families():
        if family.conda is None or family.name == RUNTIME:
            continue
        is_listed = any(spec.startswith(family.conda) for spec in request.libs)
        if is_listed or _is_used(family.name, request):
            wanted.append(family)
    return wanted


def cmake_architectures(platform: Platform) -> str:
    """To CMake, 75-real is native code alone, and 75 is native code with PTX."""
    names = []
    for arch in platform.sass:
        if arch == platform.ptx:
            names.append(sm(arch))
        else:
            names.append(f"{sm(arch)}-real")
    return ";".join(names)


def _is_nvidias(spec: str) -> bool:
    name = re.sub(r"-(dev|static)$", "", package_name(spec))
    return name.startswith("cuda-") or any(name == family.conda for family in libraries.families())


def _is_used(name: str, request: Request) -> bool:
    """Whether the part's source or commands link the library, or its `loads` name it."""
    linked = _linked_in(request.read_source(_FILES_THAT_NAME_LIBRARIES)) | _linked_in(json.dumps(request.commands))
    if any(library.startswith(name) for library in linked):
        return True
    loaded = [libraries.family_of(file) for file in request.loads]
    return any(family.name == name for family in loaded if family)


@functools.cache
def _linked_in(text: str) -> frozenset[str]:
    code = _CMAKE_COMMENT.sub("", text)
    linked = {name.lower() for name in _LINKED_LIBRARY.findall(code)}
    if "<nvml.h>" in code:  # it is opened at run time, so only its header shows it
        linked.add(_NVML)
    return frozenset(linked)
