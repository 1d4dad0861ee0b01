"""Fetches one commit of a repository, with its submodules, and keeps its files as an archive in the user's cache."""

import os
import re
import tarfile
from pathlib import Path

from gpuship import events
from gpuship.build import git
from gpuship.errors import ConfigError, DownloadError
from gpuship.host.cache_use import note_use
from gpuship.host.digests import walk
from gpuship.host.files import (
    cache_home,
    fresh_folder,
    locked,
    read_own_file,
    remove,
    replacing,
    sha256_file,
    write_atomically,
)
from gpuship.records import codec
from gpuship.records.text import without_credentials
from gpuship.work import process

_REMOTE = re.compile(r"(?!file://)[^/\\]{2,}:")  # a URL, or ssh's HOST:PATH
_SHA1_DIGITS = 40
_LARGEST_LFS_POINTER = 1024
# A hook that runs gpuship has these set, for the user's own repository.
_OF_ANOTHER_REPOSITORY = re.compile(
    "GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|NAMESPACE|PREFIX)"
)
# The user's settings count for reaching the repository, and must not for the bytes that are checked out.
_SETTINGS = (
    "core.autocrlf=false",
    "core.eol=lf",
    f"core.attributesFile={os.devnull}",
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.longpaths=true",
    "submodule.active=.",
    "gc.auto=0",
)


def commit_archive(address: str, commit: str, config_folder: Path, scratch: Path) -> Path:
    """Its files are in one top folder. `scratch` is for the checkout, and is gone afterwards."""
    folder = cache_home() / "downloads" / codec.digest(["git", commit])
    archive = folder / f"commit-{commit[:12]}.tar"
    checksum = archive.with_suffix(".tar.sha256")

    def is_there() -> bool:
        return archive.is_file() and read_own_file(checksum) == sha256_file(archive).encode()

    note_use(folder / ".lock")
    if is_there():
        return archive
    with locked(folder / ".lock", f"another download of the commit {commit[:12]}"):
        if not is_there():  # from whoever held the lock before
            try:
                _Checkout(address, commit, config_folder, fresh_folder(scratch)).make()
                _write_archive(scratch, archive)
            finally:
                remove(scratch)
            write_atomically(checksum, sha256_file(archive).encode())
    return archive


class _Checkout:
    def __init__(self, address: str, commit: str, config_folder: Path, folder: Path) -> None:
        self._shown = without_credentials(address)
        self._commit = commit
        self._folder = folder
        self._address = address
        self._settings = list(_SETTINGS)
        if not _REMOTE.match(address):
            # git forbids it by default, so that somebody else's repository cannot name one of the user's.
            self._settings.append("protocol.file.allow=always")
            if not address.startswith("file://"):
                self._address = str((config_folder / address).resolve())

    def make(self) -> None:
        init = ["init", "--template="]
        if len(self._commit) > _SHA1_DIGITS:
            init.append("--object-format=sha256")
        with events.progress(f"Fetching {self._shown}", None, "steps") as advance:
            self._must(*init)
            self._must("config", "remote.origin.url", self._address)  # which a submodule's address may start from
            self._fetch()
            advance(1)
            self._must("checkout", "--quiet", "--detach", self._commit)
            self._fetch_submodules()
            advance(1)
        self._warn_of_lfs_pointers()

    def _fetch(self) -> None:
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        if self._git(*fetch, "--depth=1", "origin", self._commit).status != 0:
            # Not every server gives out a commit by its id, or one without its history.
            self._must(*fetch, "origin", "+refs/*:refs/fetched/*")
        if self._git("cat-file", "-e", f"{self._commit}^{{commit}}").status != 0:
            message = f"The repository {self._shown} has no commit {self._commit}."
            raise ConfigError(message, "Check `commit`, and that it was pushed.")

    def _fetch_submodules(self) -> None:
        update = ("submodule", "--quiet", "update", "--init", "--recursive")
        if self._git(*update, "--depth=1").status == 0:
            return
        self._git("submodule", "--quiet", "deinit", "--all", "--force")
        remove(self._folder / ".git/modules")
        self._must(*update, what="a submodule of ")

    def _warn_of_lfs_pointers(self) -> None:
        for name, path in walk(self._folder, _is_gits):
            is_small_file = not path.is_symlink() and path.stat().st_size < _LARGEST_LFS_POINTER
            if is_small_file and path.read_bytes().startswith(b"version https://git-lfs."):
                events.warn(
                    f"{self._shown} keeps files in Git LFS, such as {name}. The source has only their pointers."
                )
                return

    def _must(self, *arguments: str, what: str = "") -> None:
        result = self._git(*arguments)
        if result.status != 0:
            said = [line for line in without_credentials(result.output).splitlines() if line.strip()]
            raise DownloadError(
                "\n  ".join([f"git could not fetch {what}{self._shown}.", *list(dict.fromkeys(said))[:6]]),
                "Check the address and the network, and that `git clone --recursive` works with no prompt.",
            )

    def _git(self, *arguments: str) -> process.Result:
        env = {name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(name)}
        env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_ATTR_NOSYSTEM": "1", "GIT_LFS_SKIP_SMUDGE": "1"}
        settings = [word for setting in self._settings for word in ("-c", setting)]
        return process.run([git.program("A `git` source"), *settings, *arguments], cwd=self._folder, env=env)


def _write_archive(checkout: Path, archive: Path) -> None:
    top = checkout.resolve()
    with replacing(archive) as temporary, tarfile.open(temporary, "w") as tar:
        for name, path in sorted(walk(top, _is_gits, empty_folders=True)):
            if path.is_symlink() and _leads_outside(path, top):
                events.warn(f"The link {name} leads out of its repository, so it is left out of the source.")
            else:
                tar.add(path, f"source/{name}", recursive=False)


def _leads_outside(link: Path, top: Path) -> bool:
    return link.readlink().is_absolute() or not Path(os.path.realpath(link)).is_relative_to(top)


def _is_gits(path: Path) -> bool:
    return path.name == ".git"
