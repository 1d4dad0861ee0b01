"""Opens whatever `check` is given as trees. Members of an archive never get their own names on disk."""

import email
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gpuship.archives.members import Allowance, Member, is_zip, members
from gpuship.binaries.loader import key, origin_folders
from gpuship.binaries.read import HEAD, looks_binary
from gpuship.binaries.tree import Tree, folder_tree, is_provides
from gpuship.errors import ArchiveError, InputError

MAX_NESTING = 3
_ARCHIVE = re.compile(r".*\.(whl|zip|tgz|tar(\.(gz|xz|bz2))?)", re.IGNORECASE)
_ARCHIVE_MAGIC = (b"PK", b"\x1f\x8b", b"\xfd7zXZ", b"BZh")

Trees = Iterator[tuple[str, Tree]]  # each with the prefix of its files' names


def open_trees(path: Path) -> Trees:
    if path.is_dir():
        tree, allowance = folder_tree(path), Allowance()
        yield "", tree
        for name in filter(_ARCHIVE.fullmatch, tree.executable):
            yield from _nested(path / name, name, allowance, 1)
        return
    if not path.is_file():
        raise InputError(f"{path} is not a file or folder.", "Check the path.")
    with path.open("rb") as file:
        head = file.read(HEAD)
    if looks_binary(head, path.name):
        yield "", _file_tree(path)
    elif _ARCHIVE.fullmatch(path.name) or head.startswith(_ARCHIVE_MAGIC) or head[257:262] == b"ustar":
        yield from _archive_trees(path, path.name, "", Allowance(), 1)
    else:
        raise InputError(f"{path} is not a binary or an archive.", "Give a folder, tar, zip, wheel, ELF or PE file.")


def _file_tree(path: Path) -> Tree:
    """The file, with the neighbours that the loader would take."""
    tree, folder = Tree(form="file"), path.resolve().parent
    tree.add_from_disk(path.name, path)
    queue: list[tuple[str, list[str]]] = [(path.name, [])]
    for name, inherited in queue:
        if (binary := tree.binaries.get(name)) is None:
            continue
        places = ["."] if binary.os == "windows" else origin_folders(binary.runpath or binary.rpath, name) + inherited
        wanted = {key(library, binary.os) for library in (*binary.needed, *binary.delayed)}
        for place in places:
            for file in sorted((folder / place).glob("*")):
                found = posixpath.normpath(f"{place}/{file.name}")
                if key(file.name, binary.os) in wanted and file.is_file() and found not in tree.executable:
                    tree.add_from_disk(found, file)
                    queue.append((found, places))
    return tree


def _archive_trees(path: Path, name: str, prefix: str, allowance: Allowance, depth: int) -> Trees:
    if depth > MAX_NESTING:
        raise ArchiveError(f"{prefix[:-1]} is nested more than {MAX_NESTING} archives deep.", "Unpack it first.")
    tree = Tree(form="wheel" if name.endswith(".whl") else "zip" if is_zip(path) else "tar")
    with tempfile.TemporaryDirectory(prefix="gpuship-") as scratch, members(path, allowance) as listing:
        copy = Path(scratch, "member")
        for member in listing:
            _add_member(tree, member, copy)
            if copy.exists() and member.path not in tree.binaries and _ARCHIVE.fullmatch(member.path):
                yield from _nested(copy, f"{prefix}{member.path}", allowance, depth + 1)
            copy.unlink(missing_ok=True)
    yield prefix, tree


def _nested(path: Path, name: str, allowance: Allowance, depth: int) -> Trees:
    try:
        yield from _archive_trees(path, name, f"{name}/", allowance, depth)
    except ArchiveError as error:
        raise ArchiveError(error.message.replace(str(path), name), error.remedy) from error


def _add_member(tree: Tree, member: Member, copy: Path) -> None:
    if member.kind == "link":
        tree.links[member.path] = member.link
    elif member.kind == "hardlink":
        tree.executable[member.path] = tree.executable.get(member.link, False)
        if member.link in tree.binaries:
            tree.binaries[member.path], tree.gpu[member.path] = tree.binaries[member.link], tree.gpu[member.link]
    elif member.content and re.fullmatch(r"[^/]+\.dist-info/METADATA", member.path):
        requires = email.message_from_bytes(member.content.read(1 << 20)).get_all("Requires-Dist", [])
        tree.requires = tuple(re.split(r"[^\w.-]", str(line))[0].lower() for line in requires)
    elif member.content and is_provides(member.path):
        tree.read_provides(member.content)
    elif member.content:
        head = member.content.read(HEAD)
        # An archive in a wheel is the package's data.
        if looks_binary(head, member.path) or (tree.form != "wheel" and _ARCHIVE.fullmatch(member.path)):
            with copy.open("wb") as file:
                file.write(head)
                shutil.copyfileobj(member.content, file, 1 << 20)
        tree.add(member.path, copy if copy.exists() else None, executable=member.executable)
