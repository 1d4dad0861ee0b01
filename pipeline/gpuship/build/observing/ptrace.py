"""Runs a command, and stops it and all its children at each call that a seccomp filter picks.

strace does most of this. But `toolchains: system` fetches no program, and strace tells of a write only after it was
made. seccomp's own notifications do not fit either: a signal interrupts them, and shells do not repeat a `stat`.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

assert sys.platform == "linux"

CANNOT_START = 127

_CONTINUE, _GET_REGISTERS, _SEIZE, _LISTEN = 7, 0x4204, 0x4206, 0x4208
_FOLLOW_CHILDREN = 0x2 | 0x4 | 0x8
_REPORT_EXEC, _REPORT_SECCOMP, _KILL_ON_EXIT = 0x10, 0x80, 0x100000
_EXEC_EVENT, _SECCOMP_EVENT, _STOP_EVENT = 4, 7, 128
_ALL_THREADS = 0x40000000
_GENERAL_REGISTERS = 1
_SET_SECCOMP, _NO_NEW_PRIVILEGES, _FILTER_MODE = 22, 38, 2
_ASK_PERSONALITY, _NO_RANDOM_ADDRESSES = 0xFFFFFFFF, 0x40000
_INSTRUCTION_SIZE = 8
_PAGE = 4096  # also the longest path

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_libc.prctl.argtypes = (ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p, ctypes.c_ulong, ctypes.c_ulong)
_libc.personality.argtypes = (ctypes.c_ulong,)
_libc.process_vm_readv.argtypes = (ctypes.c_int, *(ctypes.c_void_p,) * 5)

_Pair = ctypes.c_uint64 * 2  # has the layout of an iovec, and of a sock_fprog


class Peeker:
    """Reads a stopped thread. Its buffers are made once, since a build stops a million times."""

    def __init__(self, register_count: int) -> None:
        self.registers = (ctypes.c_uint64 * register_count)()
        self._registers_size = ctypes.sizeof(self.registers)
        self._registers_place = _Pair(ctypes.addressof(self.registers), 0)
        self._buffer = ctypes.create_string_buffer(_PAGE + 1)
        self._local = _Pair(ctypes.addressof(self._buffer), _PAGE)
        self._remote = (ctypes.c_uint64 * 4)()

    def load_registers(self, thread: int) -> bool:
        """False for a program of another architecture."""
        self._registers_place[1] = self._registers_size
        _check(_libc.ptrace(_GET_REGISTERS, thread, _GENERAL_REGISTERS, self._registers_place))
        return bool(self._registers_place[1] == self._registers_size)

    def text(self, thread: int, address: int) -> str:
        self._read(thread, address)
        return os.fsdecode(self._buffer.value)

    def word(self, thread: int, address: int) -> int:
        self._read(thread, address)
        return ctypes.c_uint64.from_buffer(self._buffer).value

    def _read(self, thread: int, address: int) -> None:
        """In two pieces, since the page after the address may not exist."""
        first_size = _PAGE - address % _PAGE
        self._remote[:] = [address, first_size, address + first_size, _PAGE - first_size]
        _check(_libc.process_vm_readv(thread, self._local, 1, self._remote, 2, 0))


def start(command: list[str], seccomp_filter: bytes) -> int:
    """The command's process id. It and its children die with this process."""
    wait_end, release_end = os.pipe()
    child = os.fork()
    if child == 0:
        os.close(release_end)
        if not os.read(wait_end, 1):
            os._exit(CANNOT_START)
        _become(command, seccomp_filter)
    _check(_libc.ptrace(_SEIZE, child, 0, _FOLLOW_CHILDREN | _REPORT_EXEC | _REPORT_SECCOMP | _KILL_ON_EXIT))
    os.write(release_end, b".")
    return child


def follow(child: int, on_call: Callable[[int], None], on_exec: Callable[[int], None]) -> int:
    """Gives the child's exit status, which is negative for a signal. A thread waits while it is handled."""
    while True:
        thread, status = os.waitpid(-1, _ALL_THREADS)
        if not os.WIFSTOPPED(status):
            if thread == child:
                return os.waitstatus_to_exitcode(status)
            continue
        event = status >> 16
        request = _CONTINUE
        passed_signal = 0
        if event == _SECCOMP_EVENT:
            on_call(thread)
        elif event == _EXEC_EVENT:
            on_exec(thread)
        elif event == _STOP_EVENT and os.WSTOPSIG(status) != signal.SIGTRAP:  # suspended, and stays so
            request = _LISTEN
        elif event == 0:
            passed_signal = os.WSTOPSIG(status)
        _libc.ptrace(request, thread, 0, passed_signal)  # fails only for a thread that was killed meanwhile


def _become(command: list[str], seccomp_filter: bytes) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and a program would inherit that
        signal.signal(number, signal.SIG_DFL)
    _fix_addresses()
    instructions = ctypes.create_string_buffer(seccomp_filter)
    program = _Pair(len(seccomp_filter) // _INSTRUCTION_SIZE, ctypes.addressof(instructions))
    try:
        _check(_libc.prctl(_NO_NEW_PRIVILEGES, 1, None, 0, 0))
        _check(_libc.prctl(_SET_SECCOMP, _FILTER_MODE, program, 0, 0))
        os.execv(command[0], command)
    except OSError as error:
        os.write(2, os.fsencode(f"error: {command[0]} cannot be started: {error.strerror}\n"))
    os._exit(CANNOT_START)


def _fix_addresses() -> None:
    """The PTX that nvcc writes depends on where its memory lies. A sandbox may refuse this."""
    _libc.personality(_libc.personality(_ASK_PERSONALITY) | _NO_RANDOM_ADDRESSES)


def _check(result: int) -> None:
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
