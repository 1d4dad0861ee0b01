"""One expiring lease for a product, which keeps `gc` and publishers out of each other's way."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpuship import events
from gpuship.errors import GpushipError, StoreError
from gpuship.records import codec
from gpuship.store.base import Store

SECONDS = 90.0


@dataclass(frozen=True)
class _Holder:
    id: str = ""
    purpose: str = ""
    expires: float = 0
    system: str = ""  # processes with the same value share one table of process ids
    pid: int = 0

    @property
    def is_gone(self) -> bool:
        has_died = bool(self.system) and self.system == _system() and not Path(f"/proc/{self.pid}").exists()
        return self.expires < time.time() or has_died


class Lease:
    def __init__(self, store: Store, key: str, purpose: str) -> None:
        self._store, self._key = store, key
        self._me = _Holder(uuid.uuid4().hex, purpose, 0, _system(), os.getpid())
        self._mutex = threading.Lock()

    def acquire(self) -> None:
        pause, announced = 0.05, False
        while True:
            holder, tag = self._read()
            if holder.is_gone and self._write(tag):
                return
            if not announced and not holder.is_gone:
                events.note(f"Waiting for {holder.purpose}, which holds the store's lease.")
                announced = True
            time.sleep(pause)
            pause = min(pause * 1.5, 2)

    def confirm(self) -> None:
        """Call before each step that another holder's work would make unsafe. A minute of the lease is then left."""
        with self._mutex:
            holder, tag = self._read()
            is_fresh = holder.expires - time.time() > SECONDS * 2 / 3
            if holder.id != self._me.id or not (is_fresh or self._write(tag)):
                raise StoreError(f"The lease on {self._store.location} expired and was taken.", "Run this again.")

    def release(self) -> None:
        # Some stores ignore the condition on a delete, so the lease is emptied instead.
        with self._mutex, suppress(GpushipError, OSError):
            holder, tag = self._read()
            if holder.id == self._me.id:
                self._store.swap(self._key, b"{}\n", tag)

    def _read(self) -> tuple[_Holder, str | None]:
        found = self._store.read(self._key)
        try:
            return codec.loads(_Holder, found.data if found else b"{}"), found.tag if found else None
        except ValueError:
            return _Holder(), found.tag if found else None

    def _write(self, tag: str | None) -> bool:
        return self._store.swap(self._key, codec.dumps(replace(self._me, expires=time.time() + SECONDS)), tag)


@contextmanager
def holding(store: Store, name: str, purpose: str) -> Iterator[Lease]:
    store.check_writes(f"{name}/.probe")
    lease, done = Lease(store, f"{name}/.lease", f"{purpose} on {socket.gethostname()}"), threading.Event()

    def renew() -> None:
        while not done.wait(SECONDS / 6):
            with suppress(GpushipError, OSError):  # the holder's next `confirm` reports it
                lease.confirm()

    lease.acquire()
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield lease
    finally:
        done.set()
        lease.release()


def _system() -> str:
    try:
        return codec.digest([Path("/proc/sys/kernel/random/boot_id").read_text(), Path("/proc/self/ns/pid").readlink()])
    except OSError:
        return ""
