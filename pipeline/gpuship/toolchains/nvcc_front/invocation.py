"""What a command line asks for. It may mix nvcc's flags with clang's, which CMake writes for this compiler."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from gpuship.toolchains.nvcc_front import host_flags, words
from gpuship.toolchains.nvcc_front.errors import FrontError, RefusedError
from gpuship.toolchains.nvcc_front.gpus import Gpus
from gpuship.toolchains.nvcc_front.words import Word


class Phase(Enum):
    DEPENDENCIES = auto()
    PREPROCESS = auto()
    PTX = auto()
    CUBIN = auto()
    FATBIN = auto()
    OBJECT = auto()
    DEVICE_LINK = auto()
    LIBRARY = auto()
    LINK = auto()
    VERSION = auto()
    LIST_GPUS = auto()


_PHASES = {
    "E": Phase.PREPROCESS,
    "M": Phase.DEPENDENCIES,
    "MM": Phase.DEPENDENCIES,
    "S": Phase.PTX,
    "V": Phase.VERSION,
    "arch-ls": Phase.LIST_GPUS,
    "c": Phase.OBJECT,
    "code-ls": Phase.LIST_GPUS,
    "cubin": Phase.CUBIN,
    "dc": Phase.OBJECT,
    "dlink": Phase.DEVICE_LINK,
    "dw": Phase.OBJECT,
    "fatbin": Phase.FATBIN,
    "h": Phase.VERSION,
    "lib": Phase.LIBRARY,
    "link": Phase.LINK,
    "ptx": Phase.PTX,
}
_FLUSH_DENORMALS = "-fgpu-flush-denormals-to-zero"
# By NAME, or by NAME=VALUE.
_DEVICE_EQUIVALENTS = {
    "default-stream=per-thread": ["-fgpu-default-stream=per-thread"],
    "fmad=false": ["-Xarch_device", "-ffp-contract=off"],
    "ftz=false": ["-fno-gpu-flush-denormals-to-zero"],
    "ftz=true": [_FLUSH_DENORMALS],
    "res-usage": ["-Xcuda-ptxas", "-v"],
    "use_fast_math": ["-fgpu-approx-transcendentals", _FLUSH_DENORMALS],
}
_HOST_EQUIVALENTS = {"MD": "-MD", "MM": "-MM", "MMD": "-MMD", "MP": "-MP", "noeh": "-fno-exceptions", "w": "-w"}
_FORWARDERS = {"Xfatbin": "-Xcuda-fatbinary", "Xptxas": "-Xcuda-ptxas"}
# They tune nvcc's own speed, messages or optimizer, or ask for what clang does anyway, or name what the kit decides.
_NEEDLESS = frozenset(
    """
    Ofast-compile Ofc Wdefault-stream-launch Wext-lambda-captures-this Wmissing-launch-bounds
    Wno-deprecated-gpu-targets Xcudafe allow-unsupported-compiler arbin brief-diag ccbin cuda-path cudadevrt
    default-stream device-entity-has-hidden-visibility diag-error diag-suppress diag-warn diag_suppress dopt err-no
    expt-extended-lambda expt-relaxed-constexpr extended-lambda extra-device-vectorization fPIC fPIE fdevice-time-trace
    fmad force-cl-env-setup forward-slash-prefix-opts forward-unknown-opts forward-unknown-to-host-compiler
    forward-unknown-to-host-linker fpic fpie frandom-seed jtd keep keep-device-functions keep-dir ldir
    no-align-double no-compress no-err-no nohdinitlist nohdmoveforward noprof objtemp opt-info prec-div prec-sqrt
    rdynamic restrict save-temps split-compile split-compile-extended src-in-ptx static-global-template-stub sysroot t
    target target-dir time use-local-env
    """.split()  # noqa: SIM905 (a list would take a line for each)
)
_LINK_TIME_OPTIMIZATION = ("dlto", "gen-opt-lto", "lto", "ltoir")
_UNTRANSLATED = frozenset(
    """
    Xarchive Xcicc astoolspatch aug-hls clean cuda e ewp fdevice-syntax-only hls optix-ir qpp-config r reloc-ptx run
    run-args
    """.split()  # noqa: SIM905
)
_CLANGS_OWN = ("Q", "Xarch_", "Xclang", "Xcuda-", "cuda-", "fcuda-", "fgpu-", "fno-gpu-", "mllvm", "no-offload-")
STATIC_LIBRARY = re.compile(r"(cu(blas|fft|rand|solver|sparse|file)|npp|nv(rtc|JitLink|jpeg|ptxc|fatbin))\w*_static\w*")

Flag = tuple[str, ...]  # with its value


@dataclass
class Invocation:
    phase: Phase = Phase.LINK
    output: str = ""
    output_folder: str = ""
    language: str = ""  # where it does not follow from a file's name
    inputs: list[str] = field(default_factory=list)  # files, libraries and the linker's flags, whose order matters
    host: list[Flag] = field(default_factory=list)  # for GCC and clang alike
    device: list[str] = field(default_factory=list)  # for clang alone
    nvlink: list[str] = field(default_factory=list)
    gpus: Gpus = field(default_factory=Gpus)
    is_relocatable: bool = False
    named: dict[str, str] = field(default_factory=dict)  # each flag that was given, with its last value

    @property
    def files(self) -> list[str]:
        return [word for word in self.inputs if word == "-" or not word.startswith("-")]

    @property
    def uses_openmp(self) -> bool:
        return ("-fopenmp",) in self.host


def parse(arguments: Sequence[str], promised: str) -> Invocation:
    """`promised` lists the GPUs as CUDAARCHS does. They are taken where the command names none."""
    invocation = Invocation()
    given = list(words.split(arguments))
    for word in given:
        _take(invocation, word)
    _take_gpus(invocation, given, promised)
    if "G" in invocation.named:
        invocation.device += ["--cuda-noopt-device-debug", "-g"]
    elif "lineinfo" in invocation.named and "g" not in invocation.named:
        invocation.device.append("-gline-tables-only")
    return invocation


def static_library_error(name: str) -> RefusedError:
    shared = name.partition("_static")[0]
    return RefusedError(f"NVIDIA's static library {name}", f"Or link {shared}, whose DLL gpuship bundles.")


def _take(invocation: Invocation, word: Word) -> None:
    _refuse_untranslated(word)
    invocation.named[word.name] = word.value
    for take in (_take_mode, _take_link_input, _take_device_flag):
        if take(invocation, word):
            return
    if word.name == "Xcompiler":
        _take_host_options(invocation, words.listed(word.value))
    else:
        invocation.host += _host_flags(word)


def _refuse_untranslated(word: Word) -> None:
    written = " ".join(word.written)
    if word.name in _LINK_TIME_OPTIMIZATION:
        raise RefusedError(f"link-time optimization of device code ({written})", "Or leave that flag out.")
    if word.name in _UNTRANSLATED or (word.name, word.value) == ("device-stack-protector", "true"):
        raise RefusedError(f"nvcc's flag {written}", "Or leave that flag out.")
    if word.name == "m" and word.value != "64":
        raise FrontError(f"{written} asks for code that is not 64-bit, which CUDA no longer has.", "Leave it out.")


def _take_mode(invocation: Invocation, word: Word) -> bool:
    """What is to be made, and from what language."""
    if word.name in ("dc", "fgpu-rdc", "dw", "fno-gpu-rdc", "rdc"):
        invocation.is_relocatable = word.name in ("dc", "fgpu-rdc") or word.value == "true"
    if word.name in _PHASES:
        is_settled = word.name == "c" and invocation.phase != Phase.LINK  # as in `-M -c`, or `-dlink -c`
        if not is_settled:
            invocation.phase = _PHASES[word.name]
        return word.name != "MM"
    if word.name == "o":
        invocation.output = word.value
    elif word.name == "odir":
        invocation.output_folder = word.value
    elif word.name == "x":
        invocation.language = word.value
    else:
        return word.name in ("fgpu-rdc", "fno-gpu-rdc", "rdc", "m", "v", "dryrun", "nodlink", "cudart")
    return True


def _take_link_input(invocation: Invocation, word: Word) -> bool:
    if word.name == words.FILE:
        invocation.inputs.append(word.value)
    elif word.name == "l":
        for name in word.value.split(","):
            if STATIC_LIBRARY.fullmatch(name):
                raise static_library_error(name)
            invocation.inputs.append(f"-l{name}")
    elif word.name == "L":
        invocation.inputs += [f"-L{folder}" for folder in _paths(word.value)]
    elif word.name == "Xlinker":
        invocation.inputs += [f"-Wl,{option}" for option in words.listed(word.value)]
    elif word.name.startswith("Wl,"):
        invocation.inputs += word.written
    elif word.name == "Xnvlink":
        invocation.nvlink += words.listed(word.value)
    else:
        return False
    return True


def _take_device_flag(invocation: Invocation, word: Word) -> bool:
    if _names_gpus(word) or word.name in ("G", "lineinfo", "device-stack-protector"):
        return True
    if flags := _DEVICE_EQUIVALENTS.get(f"{word.name}={word.value}") or _DEVICE_EQUIVALENTS.get(word.name):
        invocation.device += flags
    elif word.name in _FORWARDERS:
        for option in words.listed(word.value):
            invocation.device += [_FORWARDERS[word.name], option]
    elif word.name == "maxrregcount":
        invocation.device += ["-Xcuda-ptxas", f"--maxrregcount={word.value}"]
    elif word.name == "compress-mode":
        if word.value != "none":
            invocation.device += ["-Xcuda-fatbinary", "--compress-all"]
    elif word.name.startswith(_CLANGS_OWN) and word.name not in _NEEDLESS:
        invocation.device += word.written
    else:
        return word.name in _NEEDLESS
    return True


def _take_host_options(invocation: Invocation, options: list[str]) -> None:
    """They are GCC's, so the few that nvcc spells alike are read as nvcc's, and no other."""
    translated = [flag for option in options for flag in host_flags.for_gcc(option)]
    for option in translated:
        if option == "--version":
            invocation.phase = Phase.VERSION
        elif option.startswith("-Wl,"):
            invocation.inputs.append(option)
        elif option.startswith("-fopenmp"):
            invocation.host.append(_openmp_flag(option))
        elif option.lstrip("-") not in ("fPIC", "fPIE", "fpic", "fpie", "rdynamic"):
            _add_host_option(invocation.host, option)


def _add_host_option(flags: list[Flag], option: str) -> None:
    """A flag and its value may each come with an -Xcompiler of their own."""
    if flags and not option.startswith("-"):
        flags[-1] = (*flags[-1], option)
    else:
        flags.append((option,))


def _host_flags(word: Word) -> Iterable[Flag]:
    name, value = word.name, word.value
    if name in _HOST_EQUIVALENTS:
        return [(_HOST_EQUIVALENTS[name],)]
    if name in ("I", "isystem", "include"):
        return [(f"-{name}", path) for path in _paths(value)]
    if name in ("D", "U"):
        return [(f"-{name}" + value.replace("\\,", ","),)]
    if name in ("MF", "MT"):
        return [(f"-{name}", value)]
    if name in ("std", "ftemplate-depth", "ftemplate-backtrace-limit"):
        return [(f"-{name}={value}",)]
    if name in ("O", "g", "pg", "shared"):
        return [(f"-{name}{value}",)]
    if name == "Werror" and value:
        return [(flag,) for flag in _as_errors(value)]
    if name.startswith("fopenmp"):
        return [_openmp_flag(word.written[0])]
    if name.startswith("W"):
        return [("-" + word.written[0].lstrip("-"),)]
    return [word.written]


def _as_errors(kinds: str) -> list[str]:
    flags = []
    for kind in kinds.split(","):
        if kind == "all-warnings":
            flags.append("-Werror")
        elif not kind.startswith(("cross-execution", "default-stream", "ext-lambda", "missing-launch")):
            flags.append(f"-Werror={kind}")
    return flags


def _openmp_flag(written: str) -> Flag:
    """Whichever runtime is named, GCC's is the one that the rest of the program uses."""
    return (written.partition("=")[0],) if written.startswith("-fopenmp=") else (written,)


def _paths(text: str) -> list[str]:
    if Path(text).exists():
        return [text]
    return [path for path in text.split(",") if path]


def _names_gpus(word: Word) -> bool:
    return word.name in ("arch", "code", "gencode", "cuda-gpu-arch", "offload-arch", "no-cuda-include-ptx")


def _take_gpus(invocation: Invocation, given: list[Word], promised: str) -> None:
    gpus = invocation.gpus
    for word in filter(_names_gpus, given):
        if word.name == "gencode":
            gpus.add_gencode(word.value)
        elif word.name == "code":
            gpus.add_gencode(f"code={word.value}")
        elif word.name == "no-cuda-include-ptx":
            gpus.drop_ptx(word.value)
        elif word.name != "arch" or "code" not in invocation.named:
            for name in word.value.split(","):
                gpus.add_arch(name, promised)
    if not gpus.has_ptx:
        gpus.add_promised(promised)
