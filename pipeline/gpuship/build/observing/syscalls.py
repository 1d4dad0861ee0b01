"""The Linux system calls that take a path or an address, and a seccomp filter that stops a program at only those."""

import errno
import struct
from dataclasses import dataclass

from gpuship.build.observing.journal import Access

FLAGS_IN_A_STRUCT = "openat2"
LISTS = ("getdents", "getdents64")
CONNECTS = "connect"

_HAS_NO_PATH = 0x1000  # AT_EMPTY_PATH, with which the C library asks about a file that it has opened
_IO_URING_SETUP = 425  # a ring opens files with no call that can be seen, and its users do without one

_LOAD, _IF_EQUAL, _IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _TRACE, _FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16


@dataclass(frozen=True)
class PathArgument:
    access: Access | None  # None for an open, whose flags come next and decide
    index: int
    has_folder: bool = False  # the argument before it is the descriptor of the folder that it starts from


@dataclass(frozen=True)
class Abi:
    audit_arch: int
    column: int  # in the table of calls
    register_count: int
    number_register: int
    argument_registers: tuple[int, ...]


ABIS = {
    "x86_64": Abi(0xC000003E, 0, 27, 15, (14, 13, 12, 7, 9)),
    "aarch64": Abi(0xC00000B7, 1, 34, 8, (0, 1, 2, 3, 4)),
}


def _plain(access: Access | None, index: int = 0) -> PathArgument:
    return PathArgument(access, index)


def _at(access: Access | None, index: int = 1) -> PathArgument:
    return PathArgument(access, index, has_folder=True)


# Each call's number on x86-64 and on aarch64, and its paths. A hard link changes its file's ctime, as a write does.
_CALLS: dict[str, tuple[tuple[int | None, int | None], tuple[PathArgument, ...]]] = {
    "openat": ((257, 56), (_at(None),)),
    "newfstatat": ((262, 79), (_at(Access.LOOK),)),
    "statx": ((332, 291), (_at(Access.LOOK),)),
    "open": ((2, None), (_plain(None),)),
    "openat2": ((437, 437), (_at(None),)),
    "creat": ((85, None), (_plain(Access.WRITE),)),
    "stat": ((4, None), (_plain(Access.LOOK),)),
    "lstat": ((6, None), (_plain(Access.LOOK),)),
    "access": ((21, None), (_plain(Access.LOOK),)),
    "faccessat": ((269, 48), (_at(Access.LOOK),)),
    "faccessat2": ((439, 439), (_at(Access.LOOK),)),
    "readlink": ((89, None), (_plain(Access.LOOK),)),
    "readlinkat": ((267, 78), (_at(Access.LOOK),)),
    "chdir": ((80, 49), (_plain(Access.LOOK),)),
    "execve": ((59, 221), (_plain(Access.READ),)),
    "execveat": ((322, 281), (_at(Access.READ),)),
    "getdents": ((78, None), ()),
    "getdents64": ((217, 61), ()),
    "connect": ((42, 203), ()),
    "truncate": ((76, 45), (_plain(Access.WRITE),)),
    "chmod": ((90, None), (_plain(Access.WRITE),)),
    "fchmodat": ((268, 53), (_at(Access.WRITE),)),
    "fchmodat2": ((452, 452), (_at(Access.WRITE),)),
    "utimensat": ((280, 88), (_at(Access.WRITE),)),
    "mkdir": ((83, None), (_plain(Access.MAKE_FOLDER),)),
    "mkdirat": ((258, 34), (_at(Access.MAKE_FOLDER),)),
    "rmdir": ((84, None), (_plain(Access.REMOVE),)),
    "unlink": ((87, None), (_plain(Access.REMOVE),)),
    "unlinkat": ((263, 35), (_at(Access.REMOVE),)),
    "rename": ((82, None), (_plain(Access.REMOVE), _plain(Access.REPLACE, 1))),
    "renameat": ((264, 38), (_at(Access.REMOVE), _at(Access.REPLACE, 3))),
    "renameat2": ((316, 276), (_at(Access.REMOVE), _at(Access.REPLACE, 3))),
    "link": ((86, None), (_plain(Access.READ), _plain(Access.WRITE), _plain(Access.REPLACE, 1))),
    "linkat": ((265, 37), (_at(Access.READ), _at(Access.WRITE), _at(Access.REPLACE, 3))),
    "symlink": ((88, None), (_plain(Access.MAKE_LINK, 1),)),
    "symlinkat": ((266, 36), (_at(Access.MAKE_LINK, 2),)),
}
_FLAGS_ARGUMENT = {"newfstatat": 3, "statx": 2}


def calls_by_number(abi: Abi) -> dict[int, tuple[str, tuple[PathArgument, ...]]]:
    calls = {}
    for name, (numbers, paths) in _CALLS.items():
        number = numbers[abi.column]
        if number is not None:
            calls[number] = (name, paths)
    return calls


def seccomp_filter(abi: Abi) -> bytes:
    """A classic BPF program. Every call of another architecture stops, so that the tracer learns of it."""
    program = [
        _instruction(_LOAD, _ARCH_AT),
        _instruction(_IF_EQUAL, abi.audit_arch, skip_if_true=1),
        _instruction(_RETURN, _TRACE),
        _instruction(_LOAD, _NUMBER_AT),
        *_for_call(_IO_URING_SETUP, [_instruction(_RETURN, _FAIL | errno.ENOSYS)]),
    ]
    for number, (name, _) in calls_by_number(abi).items():
        program += _for_call(number, _trace(name))
    program.append(_instruction(_RETURN, _ALLOW))
    return b"".join(program)


def _trace(name: str) -> list[bytes]:
    if name not in _FLAGS_ARGUMENT:
        return [_instruction(_RETURN, _TRACE)]
    return [
        _instruction(_LOAD, _ARGUMENTS_AT + 8 * _FLAGS_ARGUMENT[name]),
        _instruction(_IF_SET, _HAS_NO_PATH, skip_if_false=1),
        _instruction(_RETURN, _ALLOW),
        _instruction(_RETURN, _TRACE),
    ]


def _for_call(number: int, instructions: list[bytes]) -> list[bytes]:
    return [_instruction(_IF_EQUAL, number, skip_if_false=len(instructions)), *instructions]


def _instruction(code: int, value: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)
