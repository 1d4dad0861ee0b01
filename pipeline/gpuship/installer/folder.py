"""An installed folder: its receipt, and replacing it whole."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpuship.archives.unpack import unpack
from gpuship.errors import InputError, InstallError, NewerFormatError
from gpuship.host.digests import walk
from gpuship.host.files import remove_tree
from gpuship.host.native import native
from gpuship.records import codec

RECEIPT = ".gpuship.json"
FORMAT = 1


@dataclass(frozen=True)
class Receipt:
    """Users' folders keep these for ever: add keys, never change them."""

    format: int
    name: str
    version: str
    target: str
    packs: tuple[str, ...]
    request: str = ""  # the digest of all that the choice depended on
    reason: str = ""
    fell_back: bool = False
    files: tuple[str, ...] = ()


def read_receipt(folder: Path) -> Receipt | None:
    """None where the folder is absent or empty."""
    old = _beside(folder, "old")
    if old.is_dir() and not folder.exists():  # an update was killed between its two renames
        old.rename(folder)
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return None
    try:
        receipt = codec.loads(Receipt, (folder / RECEIPT).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise InputError(
            f"{folder} is in use, and gpuship did not make it.", "Choose a new or empty folder."
        ) from error
    if receipt.format > FORMAT:
        raise NewerFormatError(f"{folder} was installed by a newer gpuship.", "Upgrade gpuship.")
    return receipt


def is_whole(folder: Path, receipt: Receipt) -> bool:
    return all((folder / name).exists() for name in receipt.files)


def replace_folder(folder: Path, packs: Sequence[Path], receipt: Receipt, before: Receipt | None) -> None:
    new = _beside(folder, "new")
    remove_tree(new)
    try:
        for pack in packs:
            unpack(pack, new)
        files = tuple(sorted(name for name, _ in walk(new)))
        (new / RECEIPT).write_bytes(codec.dumps(replace(receipt, files=files)))
        if before:
            _keep_users_files(folder, new, {*before.files, *files, RECEIPT})
        _swap(new, folder)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def _keep_users_files(old: Path, new: Path, ours: set[str]) -> None:
    for name, path in walk(old):
        if name not in ours:
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, new / name, follow_symlinks=False)
            except (OSError, NotImplementedError):  # not every file system has hard links
                shutil.copy2(path, new / name, follow_symlinks=False)


def _swap(new: Path, folder: Path) -> None:
    if not folder.exists():
        new.rename(folder)
        return
    if native.exchange_folders(new, folder):
        return
    old = _beside(folder, "old")
    remove_tree(old)
    try:
        folder.rename(old)
    except OSError as error:
        raise InstallError(f"Cannot replace {folder}: {error.strerror}.", "Close the programs that use it.") from error
    try:
        new.rename(folder)
    except OSError:
        old.rename(folder)
        raise
    shutil.rmtree(old, ignore_errors=True)


def _beside(folder: Path, stage: str) -> Path:
    return folder.with_name(f".{folder.name}.gpuship-{stage}")
