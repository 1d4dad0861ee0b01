"""Carries out a command line of nvcc's or of nvlink's."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpuship.toolchains.nvcc_front import compiling, device_link, objects
from gpuship.toolchains.nvcc_front.device_link import RelocatableCode
from gpuship.toolchains.nvcc_front.errors import FrontError, ToolFailedError
from gpuship.toolchains.nvcc_front.invocation import Invocation, Phase, parse
from gpuship.toolchains.nvcc_front.kit import Kit, report

LAUNCHER_FLAG = "--gpuship-launcher="  # as in build/launcher.py. It comes first, and names what runs the compiler.

_SUFFIXES = {Phase.PTX: ".ptx", Phase.CUBIN: ".cubin", Phase.FATBIN: ".fatbin", Phase.OBJECT: ".o"}
_DEFAULT_OUTPUTS = {Phase.DEVICE_LINK: "a_dlink.o", Phase.LIBRARY: "a.a", Phase.LINK: "a.exe"}
# clang's own are among the others, and GCC would refuse them.
_LINK_FLAGS = re.compile(
    r"-([BOsuz]$|[BO].|static|shared|nostd|nodefault|nostart|specs|pthread|pg$|m(windows|console|unicode|dll|threads)"
    r"|f(openmp$|lto|no-lto|use-ld|stack-protector|profile)|-coverage)"
)


def main(tool: str, called_as: str, arguments: list[str]) -> int:
    try:
        with tempfile.TemporaryDirectory(prefix="nvcc-") as scratch:
            kit = Kit(_kit_folder(Path(called_as)), Path(scratch))
            {"nvcc": _nvcc, "nvlink": _nvlink}[tool](kit, arguments)
    except FrontError as error:
        report(error)
    except OSError as error:
        print(f"{tool}: error: {error}", file=sys.stderr)
    except ToolFailedError:
        pass
    else:
        return 0
    return 1


def _kit_folder(program: Path) -> Path:
    if program.is_symlink() or ".." in program.parts or program.parent.name != "bin":
        program = program.resolve()
    folder = program.parent.parent
    return folder.resolve() if folder.is_symlink() or not folder.name else folder


def _nvlink(kit: Kit, arguments: list[str]) -> None:
    """CMake runs it by itself."""
    files = [word for word in arguments if not word.startswith("-") and word.endswith((".o", ".obj", ".a", ".lib"))]
    inputs = RelocatableCode(kit, map(Path, files)).write_for_nvlink()
    if not inputs:  # it wants one
        inputs = [str(kit.scratch / "empty.o")]
        Path(inputs[0]).write_bytes(objects.elf_object({}))
    options = [word for word in arguments if word not in files and not word.endswith((".dll", ".def", ".res"))]
    device_link.nvlink(kit, [*options, *inputs])


def _nvcc(kit: Kit, arguments: list[str]) -> None:
    launcher = []
    if arguments and arguments[0].startswith(LAUNCHER_FLAG):
        launcher = [arguments.pop(0).removeprefix(LAUNCHER_FLAG)]
    invocation = _parse_with_environment(arguments)
    kit.runs_commands = "dryrun" not in invocation.named
    kit.shows_commands = not kit.runs_commands
    if "dryrun" in invocation.named or "v" in invocation.named:  # tools find the toolkit so
        print(f"#$ _HERE_={kit.folder.absolute()}/bin\n#$ TOP={kit.folder.absolute()}", file=sys.stderr, flush=True)
    if invocation.phase == Phase.VERSION:
        _print_version(kit)
    elif invocation.phase == Phase.LIST_GPUS:
        kit.run([kit.nvidia("nvcc"), *arguments])
    elif not invocation.files:
        raise FrontError("There is no input file.", "Name one.")
    elif invocation.phase in _DEFAULT_OUTPUTS:
        _combine(kit, invocation)
    else:
        _compile_each(kit, invocation, launcher)


def _parse_with_environment(arguments: list[str]) -> Invocation:
    before = shlex.split(os.environ.get("NVCC_PREPEND_FLAGS", ""))
    after = shlex.split(os.environ.get("NVCC_APPEND_FLAGS", ""))
    promised = os.environ.get("CUDAARCHS", "75")  # the oldest that every toolkit has
    invocation = parse([*before, *arguments, *after], promised)
    if invocation.phase in (Phase.PTX, Phase.CUBIN):  # they are for one GPU, so the command's own choice counts
        invocation.gpus = parse(arguments, promised).gpus
    return invocation


def _print_version(kit: Kit) -> None:
    """CMake takes this compiler for clang by the first line. Others read the toolkit's version from the rest."""
    release = kit.cuda_version.rpartition(".")[0]
    print(f"nvcc: gpuship's stand-in, which runs clang version {kit.clang_version} for {kit.triple}")
    print(f"Cuda compilation tools, release {release}, V{kit.cuda_version}")
    print(f"Build cuda_{release}.r{release}/clang")


def _compile_each(kit: Kit, invocation: Invocation, launcher: Sequence[str]) -> None:
    if invocation.output and len(invocation.files) > 1:
        raise FrontError(f"-o names one output for the files {' and '.join(invocation.files)}.", "Compile each alone.")
    for source in invocation.files:
        output = invocation.output
        if not output and invocation.phase in _SUFFIXES:
            output = str(Path(invocation.output_folder, Path(source).stem + _SUFFIXES[invocation.phase]))
        if Path(source).name == device_link.STUB:  # the last step of CMake's own device link
            device_link.compile_stub(kit, [flag[0] for flag in invocation.host], output)
        elif invocation.phase == Phase.FATBIN:
            _compile_fatbin(kit, invocation, source, output)
        else:
            compiling.compile_file(kit, invocation, source, output, launcher)


def _compile_fatbin(kit: Kit, invocation: Invocation, source: str, output: str) -> None:
    compiling.compile_file(kit, invocation, source, output, ())
    if kit.runs_commands:
        sections = objects.gpu_sections(Path(output).read_bytes())
        code = sections.get(objects.LINKED_CODE) or sections.get(objects.RELOCATABLE_CODE)
        if code is None:
            Path(output).unlink()
            raise FrontError(f"{source} has no kernel to put in a fatbin.", "Leave the file out.")
        Path(output).write_bytes(code)


def _combine(kit: Kit, invocation: Invocation) -> None:
    output = invocation.output or str(Path(invocation.output_folder, _DEFAULT_OUTPUTS[invocation.phase]))
    inputs = _compiled_inputs(kit, invocation, output)
    if invocation.phase == Phase.LIBRARY:
        Path(output).unlink(missing_ok=True)
        kit.run([kit.mingw("ar"), "qcsD", output, *(word for word in inputs if not word.startswith("-"))])
        return
    code = RelocatableCode(kit, device_link.files_among(inputs))
    if invocation.phase == Phase.DEVICE_LINK:
        device_link.link(kit, code, invocation.gpus, invocation.nvlink, output)
        return
    if not code.is_linked and "nodlink" not in invocation.named:
        inputs.insert(0, str(kit.scratch / "device_link.o"))
        device_link.link(kit, code, invocation.gpus, invocation.nvlink, inputs[0])
    _link(kit, invocation, inputs, output)


def _compiled_inputs(kit: Kit, invocation: Invocation, output: str) -> list[str]:
    inputs = list(invocation.inputs)
    for place, word in enumerate(invocation.inputs):
        if word in invocation.files and compiling.language_of(word, invocation):
            inputs[place] = str(kit.scratch / f"{Path(output).stem}-{place}-{Path(word).stem}.o")
            compiling.compile_file(kit, invocation, word, inputs[place], ())
    return inputs


def _link(kit: Kit, invocation: Invocation, inputs: list[str], output: str) -> None:
    flags = [word for flag in invocation.host if _LINK_FLAGS.match(flag[0]) for word in flag]
    if "v" in invocation.named:
        flags.append("-v")
    folder = kit.folder.absolute()
    runtime = [f"-L{folder}/lib64"]
    if invocation.named.get("cudart") != "none":
        runtime.append("-lcudart")
    # ld orders a file's imports by the paths of their libraries, so the toolchains' get a prefix that sorts first.
    toolchains = re.compile(f"^(-L)?(?={re.escape(str(folder.parent))})")
    arguments = [toolchains.sub(rf"\1{kit.link_prefix}", word) for word in (*inputs, *runtime)]
    kit.run([kit.mingw("g++"), *kit.link_flags, *flags, *arguments, "-o", output])
