"""Turns the paths that a build uses into the files that it depends on, each as it was when it was first used.

It runs inside the tracer for every path, so it works on plain strings.
"""

import os
import stat
from dataclasses import dataclass, field
from enum import IntEnum, auto

ABSENT = "absent"
FOLDER = "folder"
GIT = ".git"
GIT_SETTINGS = ("config", "shallow")  # the files that change git's answers, and that `git.git_state` does not cover

_SPECIAL = "special"  # a pipe, a socket or a device
_LINK = "link to "
_MOST_LINKS = 40  # as many as the kernel follows
_NOT_FILES = ("/proc/", "/sys/", "/dev/fd/", "/dev/std")
_MAY_BE_WRITTEN = frozenset((GIT, "__pycache__"))
_INDEX_FILES = ("index", "index.lock", "sharedindex")


class Access(IntEnum):
    """An int, since it is hashed for every call of a build."""

    LOOK = auto()  # asks whether it exists, or what it is
    READ = auto()
    LIST = auto()
    WRITE = auto()
    REPLACE = auto()  # makes or removes the name itself, and follows no link of that name
    REMOVE = auto()
    MAKE_FOLDER = auto()
    MAKE_LINK = auto()


ONLY_READS = (Access.LOOK, Access.READ, Access.LIST)
_CHANGES_A_NAME = (Access.REPLACE, Access.REMOVE, Access.MAKE_FOLDER, Access.MAKE_LINK)


@dataclass(frozen=True)
class Rules:
    """All paths are real and absolute."""

    ignored: tuple[str, ...]  # folders of the build's own, and those whose content is known otherwise
    guarded: tuple[str, ...] = ()  # the project and its repository, which are shared with the user and other builds
    unlisted: tuple[str, ...] = ()  # folders in them that hold gpuship's work, which no glob may enter


@dataclass(frozen=True)
class Command:
    folder: str
    words: tuple[str, ...]


@dataclass
class Sightings:
    states: dict[str, str] = field(default_factory=dict)  # path: its state at first sight
    listings: dict[str, list[str]] = field(default_factory=dict)  # folder: its names at first sight
    opened: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    repositories: set[str] = field(default_factory=set)  # work trees that git was asked about
    native_commands: list[Command] = field(default_factory=list)  # those that may name the builder's own CPU
    intrusion: str = ""  # the guarded path for which the command was stopped
    is_whole: bool = True  # false after a program whose calls cannot be read
    used_network: bool = False

    def add(self, later: "Sightings") -> None:
        self.states = later.states | self.states
        self.listings = later.listings | self.listings
        self.opened |= later.opened
        self.written |= later.written
        self.repositories |= later.repositories
        self.native_commands += later.native_commands
        self.is_whole &= later.is_whole
        self.used_network |= later.used_network


def state_of(path: str) -> str:
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return _LINK + os.readlink(path)
    except OSError:
        return ABSENT
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    if not stat.S_ISREG(status.st_mode):
        return _SPECIAL
    return stamp(status)


def stamp(status: os.stat_result) -> str:
    """No program can set a ctime back, so an edit cannot hide."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def is_within(path: str, folder: str) -> bool:
    return f"{path}{os.sep}".startswith(os.path.join(folder, ""))


class Journal:
    def __init__(self, rules: Rules) -> None:
        self.sightings = Sightings()
        self._rules = rules
        self._ignored = tuple(os.path.join(folder, "") for folder in rules.ignored)
        self._guarded = tuple(os.path.join(folder, "") for folder in rules.guarded)
        self._seen: set[tuple[Access, str]] = set()
        self._real_folders: dict[str, str] = {}

    def has_seen(self, access: Access, path: str) -> bool:
        return (access, path) in self._seen

    def saw(self, access: Access, path: str) -> None:
        """`path` is absolute, and otherwise as the program spelled it. The call has not happened yet."""
        if path.startswith(_NOT_FILES):
            return
        if access in _CHANGES_A_NAME:
            self._saw_change_of_name(access, path)
            return
        real = self._resolve(path)
        self._seen.add((access, path))
        if access is Access.WRITE:
            self._saw_write(real)
        elif not self._is_ignored(real):
            self._saw_use(access, real)

    def saw_git(self, access: Access, path: str) -> None:
        """git looks at every file that it tracks. Its answers count instead."""
        before, marker, inside = f"{path}/".partition(f"/{GIT}/")
        if marker:
            self._saw_repository(self._resolve(before or "/"), inside.rstrip("/"))
        elif access not in (Access.LOOK, Access.LIST):
            self.saw(access, path)

    def saw_git_write(self, path: str, *, only_asks: bool) -> None:
        """To a repository. A git that only asks may still refresh the times in the index."""
        real = self._resolve(path)
        if only_asks and os.path.basename(real).startswith(_INDEX_FILES):
            return
        if self._is_guarded(real) and not self._is_ignored(real):
            self.sightings.intrusion = real

    def _saw_repository(self, work_tree: str, inside: str) -> None:
        if self._is_ignored(work_tree):
            return
        git_folder = os.path.join(work_tree, GIT)
        self._note(git_folder)
        if os.path.exists(git_folder):
            self.sightings.repositories.add(work_tree)
        if inside in GIT_SETTINGS:
            self._note(os.path.join(git_folder, inside))

    def _saw_use(self, access: Access, real: str) -> None:
        self._note(real)
        if access is Access.READ:
            self.sightings.opened.add(real)
        if access is Access.LIST:
            self.sightings.listings.setdefault(real, names_in(real))
            if real in self._rules.unlisted:
                self.sightings.intrusion = real

    def _saw_change_of_name(self, access: Access, path: str) -> None:
        folder, name = os.path.split(path.rstrip("/"))
        real = os.path.normpath(os.path.join(self._resolve(folder or "/"), name))
        if access is Access.MAKE_LINK:  # any path may now lead elsewhere
            self._seen.clear()
            self._real_folders.clear()
        exists = os.path.lexists(real)
        if access is Access.REMOVE and not exists:
            return
        if access is Access.MAKE_FOLDER and exists:
            return
        self._saw_write(real)

    def _saw_write(self, real: str) -> None:
        if self._is_ignored(real):
            return
        self.sightings.written.add(real)
        if self._is_guarded(real) and _MAY_BE_WRITTEN.isdisjoint(real.split(os.sep)):
            self.sightings.intrusion = real

    def _resolve(self, path: str, links_left: int = _MOST_LINKS) -> str:
        """The real path, or the first step of it that is no folder. Each link on the way is noted."""
        if path in self._real_folders:
            return self._real_folders[path]
        parent, name = os.path.split(path)
        if parent == path:
            return path
        folder = self._resolve(parent, links_left)
        if parent not in self._real_folders and not os.path.isdir(folder):
            return folder
        real = os.path.normpath(os.path.join(folder, name))
        state = state_of(real)
        if state.startswith(_LINK) and links_left:
            if not self._is_ignored(real):
                self._note(real)
            real = self._resolve(os.path.join(folder, state.removeprefix(_LINK)), links_left - 1)
            state = state_of(real)
        if state == FOLDER:
            self._real_folders[path] = real
        return real

    def _note(self, real: str) -> None:
        if real in self.sightings.states or real.startswith(_NOT_FILES):
            return
        state = state_of(real)
        if state != _SPECIAL:
            self.sightings.states[real] = state

    def _is_guarded(self, real: str) -> bool:
        return f"{real}{os.sep}".startswith(self._guarded)

    def _is_ignored(self, real: str) -> bool:
        return f"{real}{os.sep}".startswith(self._ignored)
