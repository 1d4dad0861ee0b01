"""Makes a room out of Linux namespaces and runs one command in it: enter.py REQUEST

bubblewrap does most of this. But a machine that tests may have no network to fetch it by, it turns a death by signal
into an exit status, and it cannot give a room its own binfmt_misc, which holds a test's children to QEMU.

REQUEST is a file that `layout.py` writes. The file REQUEST.state gets "ready", or why no room could be made.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import signal
import sys

TYPE_CHECKING = False  # importing `typing` would add a fifth to the time that a room takes
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

assert sys.platform == "linux"

READY = "ready"
CANNOT_START = 127

Ids = tuple[int, int]  # of a user and a group

_ROOT = (0, 0)
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
_LOCKED_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev and noexec, which a remount has to repeat
_DETACH = 2
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}  # glibc has no function for it
_HOST = "/.host"  # where the host's files are while the room is built

_libc = ctypes.CDLL(None, use_errno=True)


def main() -> None:
    with open(sys.argv[1], "rb") as file:
        request = marshal.load(file)
    state = os.open(f"{sys.argv[1]}.state", os.O_WRONLY | os.O_CREAT)
    try:
        if request["join"]:
            _join(request["join"])
        else:
            _make(request)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        os.write(state, os.fsencode(cause))
        sys.exit(1)
    os.write(state, READY.encode())
    if request["stays"]:
        signal.pause()
    if request["command"]:
        _become_command(request)


def _make(request: dict[str, Any]) -> None:
    user = os.geteuid(), os.getegid()
    # Only the root of a namespace may register an emulator.
    _unshare_as(_ROOT if request["emulator"] else user, user)
    _furnish(request)
    if os.geteuid() != user[0]:
        _call("unshare", _NEW_USER)
        _map_users("self", user, _ROOT)


def _unshare_as(inside: Ids, outside: Ids) -> None:
    """Through a child, since only from outside can a namespace be given all users, whose files root may read."""
    go_on, tell = os.pipe()
    mapper = os.fork()
    if mapper == 0:
        os.close(tell)
        try:
            if os.read(go_on, 1):
                _map_users(str(os.getppid()), inside, outside)
        except OSError as error:
            os._exit(error.errno or 1)
        os._exit(0)
    _call("unshare", _NEW_USER | _NEW_MOUNTS)
    os.write(tell, b".")
    if number := os.waitstatus_to_exitcode(os.waitpid(mapper, 0)[1]):
        raise OSError(number, os.strerror(number), "mapping the user")


def _map_users(pid: str, inside: Ids, outside: Ids) -> None:
    is_root = inside[0] == outside[0] == 0
    if not is_root:
        _write(f"/proc/{pid}/setgroups", "deny")
    for name, new, old in zip(("uid_map", "gid_map"), inside, outside, strict=True):
        _write(f"/proc/{pid}/{name}", _all_ids(name) if is_root else f"{new} {old} 1")


def _all_ids(name: str) -> str:
    with open(f"/proc/self/{name}") as file:
        ranges = [line.split() for line in file]
    return "".join(f"{first} {first} {count}\n" for first, _, count in ranges)


def _join(holder: int) -> None:
    descriptors = [os.open(f"/proc/{holder}/ns/{kind}", os.O_RDONLY) for kind in ("user", "mnt")]
    for descriptor in descriptors:
        _call("setns", descriptor, 0)


def _furnish(request: dict[str, Any]) -> None:
    _mount("", "/", "", _RECURSIVE | _PRIVATE)
    _mount("tmpfs", "/tmp", "tmpfs", 0, "mode=755")
    os.mkdir(f"/tmp{_HOST}")
    _call("syscall", _PIVOT_ROOT[os.uname().machine], b"/tmp", f"/tmp{_HOST}".encode())
    os.chdir("/")
    for kind, path, source in request["steps"]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        _STEPS[kind](path, source)
    if request["emulator"]:
        _register(*request["emulator"])
    _call("umount2", _HOST.encode(), _DETACH)
    os.rmdir(_HOST)
    _mount("", "/", "", _REMOUNT | _BIND | _READ_ONLY)


def _bind(path: str, source: str) -> None:
    if os.path.isdir(_HOST + source):
        os.makedirs(path, exist_ok=True)
    elif not os.path.exists(path):
        _write(path, "")
    _mount(_HOST + source, path, "", _BIND | _RECURSIVE)


def _bind_read_only(path: str, source: str) -> None:
    _bind(path, source)
    _mount("", path, "", _REMOUNT | _BIND | _READ_ONLY | (os.statvfs(path).f_flag & _LOCKED_FLAGS))


def _new_file_system(path: str, kind: str) -> None:
    os.makedirs(path, exist_ok=True)
    _mount(kind, path, kind, 0, "newinstance,ptmxmode=0666" if kind == "devpts" else "")


def _register(folder: str, magic: str, mask: str, qemu: str, cpu: str) -> None:
    """Has the kernel start every program that matches as `QEMU -cpu CPU PROGRAM`, whatever its environment.

    A rule takes no arguments. But a script's interpreter gets the script's name, so the script is named for the CPU.
    """
    _new_file_system(f"{folder}/rules", "binfmt_misc")
    os.chdir(folder)
    _write(cpu, f"#!{qemu} -cpu\n")
    os.chmod(cpu, 0o755)
    _write("rules/register", f":qemu:M::{magic}:{mask}:{cpu}:FP")


def _become_command(request: dict[str, Any]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    kept = {name: os.environ[name] for name in request["kept_variables"]}
    try:
        os.chdir(request["cwd"])
        os.execve(request["command"][0], request["command"], request["env"] | kept)
    except OSError as error:
        os.write(2, os.fsencode(f"{error.filename}: {error.strerror}\n"))
        os._exit(CANNOT_START)


def _mount(source: str, path: str, kind: str, flags: int, options: str = "") -> None:
    words = [os.fsencode(word) for word in (source, path, kind)]
    try:
        _call("mount", *words, ctypes.c_ulong(flags), options.encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, f"mounting {path}") from None


def _call(function: str, *arguments: object) -> None:
    if getattr(_libc, function)(*arguments) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), function)


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(os.fsencode(text))


_STEPS: dict[str, Callable[[str, str], None]] = {
    "show": _bind_read_only,
    "share": _bind,
    "mount": _new_file_system,
    "link": lambda path, target: os.symlink(target, path),
    "write": _write,
}

if __name__ == "__main__":
    main()
