"""Digests of folders, which read only the files that changed since they were last read."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from gpuship.host.files import sha256_file, write_atomically

# A file this young can change again within one tick of its file system's clock.
_SETTLED_NS = 2_000_000_000


def walk(folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> Iterator[tuple[str, Path]]:
    """Every file and link, with its name relative to `folder`. Links to folders are not followed."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        prefix = "" if here == folder else f"{here.relative_to(folder).as_posix()}/"
        folders[:] = [name for name in folders if not skip(here / name)]
        for name in files + [name for name in folders if (here / name).is_symlink()]:
            if not skip(path := here / name):
                yield prefix + name, path


def file_digests(folder: Path, memo: Path, skip: Callable[[Path], bool] = lambda path: False) -> dict[str, str]:
    """The digest of each file's content. What a link leads to outside the folder counts as its content."""
    known = json.loads(memo.read_bytes()) if memo.exists() else {}
    settled, digests, remembered = time.time_ns() - _SETTLED_NS, {}, {}
    for name, path in _with_outside_links(folder, skip, (folder.resolve(),)):
        status = path.lstat()
        mark = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if stat.S_ISLNK(status.st_mode):
            digests[name] = hashlib.sha256(os.fsencode(path.readlink())).hexdigest()
        elif stat.S_ISREG(status.st_mode):
            digests[name] = known[name][-1] if known.get(name, [])[:-1] == mark else sha256_file(path)
            if max(status.st_mtime_ns, status.st_ctime_ns) < settled:
                remembered[name] = [*mark, digests[name]]
    if remembered != known:
        write_atomically(memo, json.dumps(remembered).encode())
    return digests


def tree_digest(folder: Path) -> str:
    """Covers names, contents, links and exec bits."""
    digest = hashlib.sha256()
    for name, path in sorted(walk(folder)):
        content = path.readlink() if path.is_symlink() else (sha256_file(path), path.stat().st_mode & stat.S_IXUSR)
        digest.update(repr((name, content)).encode())
    return digest.hexdigest()


def _with_outside_links(
    folder: Path, skip: Callable[[Path], bool], entered: tuple[Path, ...]
) -> Iterator[tuple[str, Path]]:
    for name, path in walk(folder, skip):
        real = Path(os.path.realpath(path)) if path.is_symlink() else None
        if not real or not real.exists() or any(real.is_relative_to(e) or e.is_relative_to(real) for e in entered):
            yield name, path
        elif real.is_dir():
            yield from ((f"{name}/{inner}", file) for inner, file in _with_outside_links(real, skip, (*entered, real)))
        else:
            yield name, real
