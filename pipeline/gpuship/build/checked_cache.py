"""Stands in for ccache, and takes a hit only if the compiler would still find the same files.

ccache knows the headers that a compile included. It does not know where the compiler looked in vain, so it misses a
new header that hides an old one or answers `__has_include`. Nor does it know what the assembler read, or all
that nvcc goes by.

    checked_cache.py cache SCRATCH TOOLCHAINS BASE CCACHE ARGUMENTS…
    checked_cache.py compile SCRATCH TOOLCHAINS BASE COMPILER ARGUMENTS…

ccache runs the second on a miss. It gets the compiler's lookups from the tracer, and prints them as a note. ccache
stores that as the compiler's output, so the note travels with the result to any machine.

It starts once for each file, so it imports nearly nothing.
"""

import hashlib
import marshal
import os
import sys

CACHE, COMPILE = "cache", "compile"
COMPILE_PROGRAM = "gpuship-compile"  # on PATH, since ccache splits its prefix command at spaces
TIMES_VARIABLE = "GPUSHIP_COMPILE_TIMES"  # the file that gets each real compile's seconds and object
RENAMED_VARIABLE = "GPUSHIP_RENAMED"  # stands for the build's folder, where debug information has another name for it

# A call on a path that starts so is a message to the tracer.
TO_THE_TRACER = "/.gpuship-tracer/"
BEGIN = f"{TO_THE_TRACER}begin"
END = f"{TO_THE_TRACER}end"  # followed by the file that is to get the lookups
LOOK_FOR = f"{TO_THE_TRACER}look-for"  # followed by a file of paths, which is left with those that exist

Lookups = dict[str, str]  # an absolute path: one of these three
MISSING, OPENED, WRITTEN = "missing", "opened", "written"

# By path, the digest of each file that was read. By folder, the names that were not in it.
Note = tuple[dict[str, str], dict[str, list[str]]]

_LOOKUPS_VARIABLE = "GPUSHIP_LOOKUPS"
_TOOLCHAINS_LINK = ".toolchains"  # as in launcher.py
_MARK = b"\n#gpuship-note "
_INCLUDE_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter")
_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "MALLOC_CONF")
_GPU_DEBUG_FLAGS = {"-G", "--device-debug", "-lineinfo", "--generate-line-info"}


class Places:
    def __init__(self, scratch: str, toolchains: str, base: str) -> None:
        self.scratch = scratch
        self.toolchains = (_TOOLCHAINS_LINK, toolchains)
        self._base = os.path.join(base, "")

    def portable(self, path: str) -> str | None:
        """Relative wherever ccache makes paths so. None for a fetched tool's file, or a temporary one."""
        name = path.removeprefix(os.path.join(os.getcwd(), ""))
        if name.startswith((*self.toolchains, self.scratch)):
            return None
        if name.startswith(self._base):
            return os.path.relpath(name)
        return name


def through_ccache(places: Places, command: list[str]) -> int:
    compiler = command[1] if len(command) > 1 else "--help"
    if compiler == sys.executable:  # a project has put ccache in front of our launcher, which comes back here
        os.execv(compiler, command[1:])
    if compiler.startswith("-"):
        os.execv(command[0], command)
    lookups_file = os.path.join(places.scratch, f"lookups-{os.getpid()}")
    os.environ |= {"CCACHE_PREFIX": COMPILE_PROGRAM, _LOOKUPS_VARIABLE: lookups_file}
    if not compiler.startswith(places.toolchains):  # it may be one that the toolchain's identity does not cover
        os.environ["CCACHE_COMPILERCHECK"] = "mtime"
    if os.path.basename(compiler).startswith("nvcc"):
        os.environ["CCACHE_NAMESPACE"] = _unseen_by_ccache(places, command)
    status, output, note = _run(command)
    is_hit = status == 0 and not os.path.exists(lookups_file)
    if is_hit and not (note and _holds(note, places)):
        os.environ["CCACHE_RECACHE"] = "1"
        status, output, note = _run(command)
    if os.path.exists(lookups_file):
        os.unlink(lookups_file)
    sys.stdout.buffer.write(output)
    return status


def _unseen_by_ccache(places: Places, command: list[str]) -> str:
    """A digest of nvcc's settings in the environment, and of the build's folder if debug information will name it."""
    ignored = os.environ.get("CCACHE_IGNOREOPTIONS", "").split()
    link, toolchains = places.toolchains
    flags = " ".join(os.environ.get(name, "") for name in _NVCC_VARIABLES).replace(toolchains, link)
    unseen = [flag for flag in flags.split() if flag not in ignored]
    words = set(" ".join([*command, *unseen]).replace("=", " ").replace(",", " ").split())
    if words & _GPU_DEBUG_FLAGS:
        unseen.append(os.getcwd())
    elif any(word.startswith("-g") and word != "-gencode" for word in words):
        unseen.append(os.environ.get(RENAMED_VARIABLE) or os.getcwd())
    return hashlib.sha256(os.fsencode("\0".join(unseen))).hexdigest()


def compile_and_note(places: Places, command: list[str]) -> int:
    lookups_file = os.environ[_LOOKUPS_VARIABLE]
    os.access(BEGIN, os.F_OK)
    status = _wait(_start(command, 1))
    os.access(END + lookups_file, os.F_OK)
    with open(lookups_file, "rb") as file:
        note = _note_of(marshal.load(file), places, _include_folders(command))
    sys.stdout.buffer.write(_MARK + marshal.dumps(note).hex().encode() + b"\n")
    if status == 0 and "-o" in command:
        _log_time(command[command.index("-o") + 1])
    return status


def _log_time(output: str) -> None:
    """The CPU's, which does not depend on what else the machine does."""
    times = os.times()
    with open(os.environ[TIMES_VARIABLE], "ab") as log:
        log.write(os.fsencode(f"{times.children_user + times.children_system:.2f} {os.path.realpath(output)}\0"))


def _run(command: list[str]) -> tuple[int, bytes, Note | None]:
    """The exit status, what the compiler printed, and the note."""
    read_end, write_end = os.pipe()
    child = _start(command, write_end)
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        output, _, encoded = pipe.read().partition(_MARK)
    note = marshal.loads(bytes.fromhex(encoded.decode())) if encoded else None
    return _wait(child), output, note


def _start(command: list[str], output: int) -> int:
    """`subprocess` would take longer to import than ccache takes for a hit."""
    if sys.platform == "win32":
        raise NotImplementedError("no build is observed there")
    return os.posix_spawnp(command[0], command, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, output, 1)])


def _wait(child: int) -> int:
    """A signal is given as a shell gives it."""
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        print(f"error: the compiler was killed by signal {-status}", file=sys.stderr)
        return 128 - status
    return status


def _holds(note: Note, places: Places) -> bool:
    files, missing = note
    if any(_digest(path) != digest for path, digest in files.items()):
        return False
    paths: list[str] = []
    for folder, names in missing.items():
        start = os.path.join(os.getcwd(), folder, "")
        paths += [start + name for name in names]
    return not _existing(paths, places)


def _existing(paths: list[str], places: Places) -> list[str]:
    """The tracer looks: thousands of stops would be slow, and a listing would make every name there an input."""
    exchange = os.path.join(places.scratch, f"paths-{os.getpid()}")
    with open(exchange, "wb") as file:
        marshal.dump(paths, file)
    os.access(LOOK_FOR + exchange, os.F_OK)
    with open(exchange, "rb") as file:
        found: list[str] = marshal.load(file)
    os.unlink(exchange)
    return found


def _digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _note_of(lookups: Lookups, places: Places, include_folders: tuple[str, ...]) -> Note:
    """Leaves out the compiler's own files, which differ between machines and are in the cache's key."""
    files: dict[str, str] = {}
    missing: dict[str, set[str]] = {}
    written = {os.path.normpath(path) for path, result in lookups.items() if result == WRITTEN}
    for path, result in lookups.items():
        name = places.portable(path)
        if name is None or os.path.normpath(path) in written:
            continue
        is_the_projects = not os.path.isabs(name) or name.startswith(include_folders)
        if result == MISSING and (is_the_projects or "/include/" in name):
            folder, step = _first_missing_step(name)
            missing.setdefault(folder, set()).add(step)
        elif result == OPENED and is_the_projects and os.path.isfile(name):
            files[name] = _digest(name)
    return files, {folder: sorted(steps) for folder, steps in missing.items()}


def _first_missing_step(path: str) -> tuple[str, str]:
    folder, step = os.path.split(path.rstrip("/"))
    while folder and not os.path.isdir(folder):
        folder, step = os.path.split(folder)
    return folder or ".", step


def _include_folders(command: list[str]) -> tuple[str, ...]:
    folders = []
    for word, following in zip(command, [*command[1:], ""], strict=True):
        for flag in _INCLUDE_FLAGS:
            if word.startswith(flag):
                folders.append(word.removeprefix(flag).lstrip("=") or following)
    return tuple(folder for folder in folders if folder)


def main() -> int:
    mode, scratch, toolchains, base, *command = sys.argv[1:]
    action = {CACHE: through_ccache, COMPILE: compile_and_note}[mode]
    return action(Places(scratch, toolchains, base), command)


if __name__ == "__main__":
    sys.exit(main())
