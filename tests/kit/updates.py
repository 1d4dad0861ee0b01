"""Random installs and updates over random files of a user, cut off at random points: updates.py FOLDER SEED…

It forks for each install, so it runs as a program of its own and not in pytest's threads.
"""

import errno
import hashlib
import io
import json
import os
import random
import shutil
import signal
import stat
import sys
import tarfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import gpuship.installer.install
from gpuship.archives.unpack import unpack_together
from gpuship.errors import ArchiveError
from gpuship.host.native import native
from gpuship.installer import activity

STEPS = ["a", "b", "lib", "a.yours", "ü 模型", "-x\n", "n" * 250, ".gpuship.json"]
WEIGHTS = [9, 9, 9, 2, 2, 1, 1, 0.2]
CHANGES = {"os.rename", "os.link", "os.symlink", "os.mkdir", "os.rmdir", "os.remove", "os.chmod", "ctypes.dlopen"}
DONE, REFUSED, INTERRUPTED, CRASHED, KILLED = 0, 1, 2, 3, -signal.SIGKILL


def write_version(store, version, *packs):
    """Each pack is a list of names with a file's bytes, a link's text, or None for a folder. Gives their files."""
    listed = []
    for members in packs:
        data = tar_bytes(members)
        digest = hashlib.sha256(data).hexdigest()
        listed.append({"path": f"packs/{digest}/pack.tar.gz", "sha256": digest, "size": len(data)})
        (store / "packs" / digest).mkdir(parents=True, exist_ok=True)
        (store / listed[-1]["path"]).write_bytes(data)
    target = {"id": "linux-x86_64-cpu", "os": "linux", "arch": "x86_64", "toolkit": "cpu", "supports": {}}
    manifest = {"format": 1, "name": "app", "version": version, "targets": [target | {"packs": listed}]}
    (store / version).mkdir(parents=True, exist_ok=True)
    (store / version / "manifest.json").write_text(json.dumps(manifest))
    return [store / pack["path"] for pack in listed]


def tar_bytes(members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
                continue
            info.type = tarfile.SYMTYPE if content else tarfile.DIRTYPE
            info.linkname = content or ""
            tar.addfile(info)
    return data.getvalue()


def tree(folder, *, hidden=False):
    """By name: a file's bytes, a link's text, or None for a folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            name = path.relative_to(folder).as_posix()
            if not hidden and name.startswith(".gpuship"):
                continue
            if path.is_symlink():
                found[name] = str(path.readlink())
            else:
                found[name] = path.read_bytes() if path.is_file() else None
    return found


def files_of(entries):
    return {name: content for name, content in entries.items() if content is not None}


class Trial:
    def __init__(self, place, seed):
        self.random = random.Random(seed)
        self.place = place
        self.store = place / "store"
        self.folder = place / "opt/app"
        self.can_swap = seed % 2 == 0
        self.installed = {}
        self.mine = {}  # what the user made, by a mark that is in its content or its mode
        self.marks = iter(range(1, 64))
        (place / "opt/outside/a").mkdir(parents=True)
        for name in ("opt/victim", "opt/outside/b", "opt/outside/a/a"):
            (place / name).write_text("not the installer's")

    def name(self):
        return "/".join(self.random.choices(STEPS, WEIGHTS, k=self.random.choice([1, 1, 2, 2, 3])))

    def link_text(self):
        steps = self.random.choices(["a", "b", "lib", ".", "..", "outside", "victim"], k=self.random.randint(1, 3))
        return "/".join(steps)

    def member(self):
        return self.name(), self.random.choice([b"same", b"same", self.random.randbytes(4), self.link_text(), None])

    def publish(self, version):
        """The version's entries, or None for one that must be refused. Most of those are drawn again."""
        while True:
            packs = [[self.member() for _ in range(self.random.randint(1, 4))] for _ in range(2)]
            files = write_version(self.store, version, *packs)
            scratch = self.place / "scratch/deep"
            shutil.rmtree(scratch.parent, ignore_errors=True)
            try:
                unpack_together(files, scratch)
            except ArchiveError:
                entries = None
            else:
                entries = tree(scratch, hidden=True)
                assert all(Path(os.path.realpath(scratch / name)).is_relative_to(scratch) for name in entries)
            assert list(scratch.parent.iterdir()) == [scratch]
            if entries is not None and ".gpuship.json" not in entries:
                return entries
            if self.random.random() < 0.15:
                return None

    def act_as_the_user(self):
        """Adds a file, a link or a folder. Or puts one in the place of something that was shipped."""
        name = self.name()
        path = self.folder / name
        is_plain = os.path.realpath(path.parent) == str(path.parent) and path.parent.is_dir()
        holds_mine = any(f"{each}/".startswith(f"{name}/") for each in self.where_mine().values())
        if name.startswith(".gpuship") or not is_plain or holds_mine:
            return
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        number = next(self.marks)
        kind = self.random.choice(["file", "file", "link", "folder"])
        if kind == "file":
            path.write_text(f"mine {number}")
            path.chmod(0o640)
            self.mine[f"mine {number}".encode()] = name
        elif kind == "link":
            way = self.place / f"opt/{self.random.choice(['outside', 'victim', 'nothing'])}"
            text = f"{self.place}/{'opt/../' * number}{way.relative_to(self.place)}"
            path.symlink_to(text)
            self.mine[text] = name
        elif not any(f"{each}/".startswith(f"{name}/") for each in self.installed):
            path.mkdir()
            path.chmod(0o1700 + number)
            self.mine[0o1700 + number] = name

    def where_mine(self):
        found = {}
        for name, content in tree(self.folder).items():
            mode = stat.S_IMODE((self.folder / name).lstat().st_mode)
            mark = mode if content is None else content
            if mark in self.mine:
                assert mark not in found, f"{name} is there twice"
                assert mode == 0o640 or not isinstance(mark, bytes)
                found[mark] = name
        return found

    def check_nothing_is_lost(self, shipped):
        """What the user made keeps its name, unless the version needs that name."""
        found = self.where_mine()
        assert found.keys() == self.mine.keys(), f"lost: {self.mine.keys() - found.keys()}"
        for mark, name in self.mine.items():
            is_needed = any(f"{name}/".startswith(f"{each}/") for each in files_of(shipped)) or name in shipped
            assert found[mark] == name or is_needed, f"{name} became {found[mark]}"
        self.mine = found

    def check_is_whole(self, shipped):
        there = tree(self.folder)
        assert shipped.items() <= there.items()
        others = {name for name in files_of(there) if name not in shipped and name not in self.mine.values()}
        assert not others, f"left over: {others}"

    def outside(self):
        found = tree(self.place / "opt", hidden=True)
        return {name: content for name, content in found.items() if not f"{name}/".startswith("app/")}

    def install(self, version, cut=None, at=0):
        child = os.fork()
        if child == 0:
            os._exit(self.install_in_the_child(version, cut, at))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def install_in_the_child(self, version, cut, at):
        activity.WATCH_SECONDS = 0
        if not self.can_swap:
            native.CAN_EXCHANGE_FOLDERS = False
        countdown = iter(range(at, -1, -1))

        def cut_off(event, _):
            if cut and event in CHANGES and next(countdown, None) == 0:
                cut()

        sys.addaudithook(cut_off)
        try:
            gpuship.install(self.store, self.folder, version=version, machine="os=linux,arch=x86_64,gpu=none")
        except gpuship.GpushipError:
            return REFUSED
        except KeyboardInterrupt:
            return INTERRUPTED
        except BaseException:
            traceback.print_exc()
            return CRASHED
        return DONE

    def update(self, version):
        """Gives how the first try ended."""
        shipped = self.publish(version)
        before = tree(self.folder)
        outside = self.outside()
        if shipped is None:
            assert self.install(version) == REFUSED
            assert (tree(self.folder), self.outside()) == (before, outside)
            return "unsafe packs"
        ended = self.cut_install(version, shipped, before)
        if self.random.random() < 0.3:
            self.cut_install(version, shipped, None if ended == KILLED else before)
        assert self.install(version) == DONE
        self.check_nothing_is_lost(shipped)
        self.check_is_whole(shipped)
        assert self.outside() == outside
        assert [path.name for path in self.folder.glob(".gpuship*")] == [".gpuship.json"]
        self.installed = shipped
        return {DONE: "done", REFUSED: "failed", INTERRUPTED: "interrupted", KILLED: "killed"}[ended]

    def cut_install(self, version, shipped, before):
        """`before` is None where an earlier try may have been cut off among its moves."""
        outside = self.outside()
        cut = self.random.choice([kill, kill, kill, fail, interrupt])
        ended = self.install(version, cut, self.random.randrange(110 if self.can_swap else 35))
        assert ended != CRASHED
        self.check_nothing_is_lost(shipped)
        assert without_stand_in(self.outside()) == without_stand_in(outside)
        may_be_mixed = not self.can_swap and (ended == KILLED or before is None)
        if may_be_mixed or (before is None and ended != DONE):
            return ended
        if ended == REFUSED:
            assert tree(self.folder) == before
        elif ended == DONE or tree(self.folder) != before:
            self.check_is_whole(shipped)
        return ended

    def run(self):
        endings = []
        for version in "12345":
            endings.append(self.update(version))
            for _ in range(self.random.randrange(7) if (self.folder / ".gpuship.json").exists() else 0):
                self.act_as_the_user()
        return endings


def without_stand_in(entries):
    return {name: content for name, content in entries.items() if not name.partition("/")[0].endswith("-stand-in")}


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fail():
    raise OSError(errno.EIO, "Input/output error")


def interrupt():
    raise KeyboardInterrupt


def main(folder, *seeds):
    warnings.simplefilter("ignore")
    endings = Counter()
    for seed in seeds:
        place = Path(folder).resolve() / seed
        try:
            endings.update(Trial(place, int(seed)).run())
        except AssertionError:
            print(f"The seed {seed} fails, in {place}.", file=sys.stderr)
            raise
        shutil.rmtree(place)
    print(json.dumps(endings))


if __name__ == "__main__":
    main(*sys.argv[1:])
