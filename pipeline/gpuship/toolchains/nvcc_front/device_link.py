"""Links relocatable GPU code, as nvcc does: nvlink for each GPU, fatbinary, and NVIDIA's stub that registers it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuship.toolchains.nvcc_front import objects
from gpuship.toolchains.nvcc_front.errors import FrontError, RefusedError
from gpuship.toolchains.nvcc_front.gpus import Gpus
from gpuship.toolchains.nvcc_front.kit import Kit

STUB = "link.stub"

_LINKED = b"def "
_LIBRARY_NAMES = ("lib{}.dll.a", "{}.dll.a", "lib{}.a", "{}.lib", "lib{}.lib")  # in the order that ld tries them
_DEVICE_RUNTIME_CALL = re.compile(r"Undefined reference to '((__)?cuda[A-Z]\w+)'")


class RelocatableCode:
    """What some objects and libraries hold of it."""

    def __init__(self, kit: Kit, files: Iterable[Path]) -> None:
        self._kit = kit
        self._objects: list[tuple[Path, objects.Sections]] = []
        self._libraries: list[tuple[Path, list[objects.Sections]]] = []
        for file in dict.fromkeys(path.resolve() for path in files):
            self._read(file)

    @property
    def is_linked(self) -> bool:
        """Whether a device link among them holds all of it."""
        every = [sections for _, sections in self._objects]
        every += [sections for _, members in self._libraries for sections in members]
        ids = {name for sections in every for name in sections[objects.MODULE_ID].split(b"\0") if name}
        return all(name.startswith(_LINKED) or _LINKED + name in ids for name in ids)

    def write_for_nvlink(self) -> list[str]:
        """Under their own names, for its messages. It takes from a library what it would from the real one."""
        folder = self._kit.scratch
        written = []
        for number, (file, sections) in enumerate(self._objects):
            written.append(_write(folder / f"object-{number}" / f"{file.stem}.o", sections))
        for number, (file, members) in enumerate(self._libraries):
            library = folder / f"library-{number}" / f"{file.stem}.a"
            parts = [_write(library.with_name(f"{index}.o"), sections) for index, sections in enumerate(members)]
            self._kit.ask(self._kit.llvm("llvm-ar"), "rc", str(library), *parts)
            written.append(str(library))
        return written

    def _read(self, file: Path) -> None:
        data = file.read_bytes()
        if data.startswith(objects.THIN_ARCHIVE):
            names = self._kit.ask(self._kit.llvm("llvm-ar"), "t", str(file)).splitlines()
            self._add_library(file, (Path(name).read_bytes() for name in names))
        elif objects.MODULE_ID.encode() not in data:
            return
        elif data.startswith(objects.ARCHIVE):
            self._add_library(file, objects.members(data))
        elif objects.MODULE_ID in (sections := objects.gpu_sections(data)):
            self._objects.append((file, sections))

    def _add_library(self, file: Path, members: Iterable[bytes]) -> None:
        with_code = [sections for sections in map(objects.gpu_sections, members) if objects.MODULE_ID in sections]
        if with_code:
            self._libraries.append((file, with_code))


def files_among(inputs: Sequence[str]) -> list[Path]:
    """The objects and libraries of a link. One that is not there is left for the linker to report."""
    folders = [Path(word[2:]) for word in inputs if word.startswith("-L")]
    files = []
    for word in inputs:
        candidates = [Path(word)]
        if word.startswith("-l"):
            names = [word[3:]] if word.startswith("-l:") else [name.format(word[2:]) for name in _LIBRARY_NAMES]
            candidates = [folder / name for folder in folders for name in names]
        files += [file for file in candidates if file.is_file()][:1]
    return files


def link(kit: Kit, code: RelocatableCode, gpus: Gpus, options: Sequence[str], output: str) -> None:
    """Makes the object that holds the linked code, and registers it when the program starts."""
    inputs = code.write_for_nvlink()
    modules = kit.scratch / "modules.h"
    images = []
    for gpu in gpus.has_ptx:
        cubin = kit.scratch / f"sm_{gpu}.cubin"
        nvlink(kit, [f"-arch=sm_{gpu}", f"--register-link-binaries={modules}", *options, *inputs, "-o", str(cubin)])
        images.append(f"--image3=kind=elf,sm={gpu},file={cubin}")
    fatbin = kit.scratch / "fatbin.h"
    kit.run(
        [kit.nvidia("fatbinary"), "-64", "--cmdline=--compile-only", "-link", *images, f"--embedded-fatbin={fatbin}"]
    )
    compile_stub(kit, [f'-DREGISTERLINKBINARYFILE="{modules}"', f'-DFATBINFILE="{fatbin}"'], output)


def nvlink(kit: Kit, arguments: Sequence[str]) -> None:
    kit.run([kit.nvidia("nvlink"), "-cpu-arch=X86_64", *arguments], _explain)


def compile_stub(kit: Kit, definitions: Sequence[str], output: str) -> None:
    """Without _WIN32, which the stub takes to mean Microsoft's compiler."""
    files = [flag for flag in definitions if flag.startswith(("-DREGISTERLINKBINARYFILE=", "-DFATBINFILE="))]
    hooks = ["-D__NV_EXTRA_INITIALIZATION=", "-D__NV_EXTRA_FINALIZATION="]
    compiler = [kit.llvm("clang++"), f"--target={kit.triple}", "-O2", "-w", "-U_WIN32", f"-I{kit.folder}/include"]
    kit.run([*compiler, *hooks, *files, "-x", "c++", "-c", str(kit.folder / "bin" / "crt" / STUB), "-o", output])


def _write(path: Path, sections: objects.Sections) -> str:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(objects.elf_object(sections))
    return str(path)


def _explain(said: str) -> FrontError | None:
    if call := _DEVICE_RUNTIME_CALL.search(said):
        return RefusedError(f"dynamic parallelism, or another call of the CUDA runtime from a kernel ({call[1]})")
    return None
