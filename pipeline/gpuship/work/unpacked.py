"""Each pack is unpacked once, under build/. What is there is trusted only while it is what was unpacked."""

from dataclasses import dataclass
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.errors import BundleError
from gpuship.host.digests import walk
from gpuship.host.files import BLOCK_SIZE, fresh_folder, locked, sha256_file
from gpuship.host.sealed import read_sealed, write_sealed
from gpuship.records import codec
from gpuship.records.settings import Workspace
from gpuship.records.target import Pack

SHORT_DIGEST = 16  # the characters of a pack's digest that name its unpacked copy

_checked: dict[Path, str] = {}  # the folders that this process has read, with their files' stamps at that time


@dataclass(frozen=True)
class _Unpacked:
    pack: str
    contents: str


def unpacked(pack: Pack, workspace: Workspace) -> Path:
    folder = workspace.unpacked / pack.sha256[:SHORT_DIGEST]
    record = folder.with_suffix(".json")
    with locked(folder.with_suffix(".lock")):
        if _checked.get(folder) == _stamps(folder):
            return folder
        if read_sealed(_Unpacked, record) != _Unpacked(pack.sha256, _contents(folder)):
            _unpack(pack, workspace, folder)
            write_sealed(record, _Unpacked(pack.sha256, _contents(folder)))
        _checked[folder] = _stamps(folder)
    return folder


def _unpack(pack: Pack, workspace: Workspace, folder: Path) -> None:
    archive = workspace.dist / pack.path
    if sha256_file(archive) != pack.sha256:
        raise BundleError(f"{archive} is not the pack that was bundled.", "Delete it, and bundle again.")
    unpack(archive, fresh_folder(folder))


def _stamps(folder: Path) -> str:
    """Shows a test's write through a hard link. Each new link moves a file's ctime, so that is left out."""
    statuses = {name: path.lstat() for name, path in walk(folder)}
    return codec.digest({name: [each.st_mode, each.st_size, each.st_mtime_ns] for name, each in statuses.items()})


def _contents(folder: Path) -> str:
    return codec.digest({name: [path.lstat().st_mode, _checksum(path)] for name, path in walk(folder)})


def _checksum(path: Path) -> str:
    """Against damage, not against an attacker: a CRC reads a vendor's gigabyte many times faster than SHA-256."""
    from zlib_ng import zlib_ng

    if path.is_symlink():
        return f"link to {path.readlink()}"
    crc = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_SIZE):
            crc = zlib_ng.crc32(block, crc)
        return f"{file.tell()} {crc}"
