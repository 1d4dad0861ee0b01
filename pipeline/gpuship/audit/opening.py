"""Opens files, and the archives among them, as trees. Members of an archive never get their own names on disk."""

import posixpath
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from gpuship.archives.members import COPY_BUFFER, Allowance, Member, MemberKind
from gpuship.audit import containers
from gpuship.audit.containers import Container
from gpuship.audit.neighbours import file_tree
from gpuship.binaries.declared import is_declaration
from gpuship.binaries.formats import FORMAT_NAMES
from gpuship.binaries.read import HEAD, looks_binary, read_head
from gpuship.binaries.tree import SCRIPT_MAGIC, Form, Tree, folder_tree
from gpuship.binaries.unread import AFTER_A_SCRIPT, WRAPPED_CUDA_CODE, Unread, unread_file, wraps_cuda_code
from gpuship.errors import ArchiveError, InputError

MAX_NESTING = 3
_PACKAGES = (Form.WHEEL, Form.INSTALLED, Form.PACKAGE)

Trees = list[tuple[str, Tree]]  # each with the prefix of its files' names, the outermost first


@dataclass(frozen=True)
class _Place:
    """Where a tree is among the archives."""

    prefix: str = ""
    depth: int = 0
    allowance: Allowance = field(default_factory=Allowance)
    refuses_damage: bool = True  # or else a damaged archive is listed as not read


def open_trees(path: Path) -> Trees:
    """Whatever `check` is given."""
    if path.is_dir():
        tree = folder_tree(path)
        if "" in tree.declared.sites or "pyvenv.cfg" in tree.executable:
            tree.form = Form.INSTALLED
        return _with_inner_trees(tree, path, _Place())
    if not path.is_file():
        raise InputError(f"{path} is not a file or folder.", "Check the path.")
    head = read_head(path)
    if unread := unread_file(head, path.name):
        raise InputError(f"{path} is {unread.what}, which gpuship does not read.", unread.remedy)
    if looks_binary(head, path.name):
        tree = file_tree(path)
        return _enclosed(tree, _inner_trees(tree, path.name, path, _Place()), _Place())
    if container := _container_of(head, path.name, path):
        return _archive_trees(container, path, str(path), _Place(depth=1))
    remedy = f"Give a folder, an archive, a package, or an {FORMAT_NAMES} file."
    raise InputError(f"{path} is not a binary or an archive.", remedy)


def open_release(folder: Path) -> Trees:
    return _with_inner_trees(folder_tree(folder), folder, _Place(refuses_damage=False))


def _with_inner_trees(tree: Tree, folder: Path, place: _Place) -> Trees:
    inner = [each for name in tree.executable for each in _inner_trees(tree, name, folder / name, place)]
    return _enclosed(tree, inner, place)


def _enclosed(tree: Tree, inner: Trees, place: _Place) -> Trees:
    """Tells the inner trees what is around them."""
    libraries = {posixpath.basename(path).lower() for path in (*tree.binaries, *tree.links)}
    for prefix, each in inner:
        each.around |= libraries
        each.is_data |= _is_package_data(tree, prefix.removeprefix(place.prefix))
    return [(place.prefix, tree), *inner]


def _is_package_data(tree: Tree, name: str) -> bool:
    return tree.form in _PACKAGES or tree.is_in_wheel(name)


def _inner_trees(tree: Tree, name: str, file: Path, outer: _Place) -> Trees:
    """Of one of the tree's files, if it holds others."""
    container = _container_in(tree, name, file)
    if container is None:
        return []
    is_meant_to_open = containers.is_named_as_archive(name) and not _is_package_data(tree, name)
    full_name = outer.prefix + name
    place = replace(outer, prefix=f"{full_name}/", depth=outer.depth + 1)
    place = replace(place, refuses_damage=outer.refuses_damage and is_meant_to_open)
    try:
        return _archive_trees(container, file, full_name, place)
    except ArchiveError as error:
        if place.refuses_damage:
            raise
        if file.stat().st_size:  # or it holds nothing, whatever its name
            tree.unread[name] = _not_opened(error, full_name)
        return []


def _not_opened(error: ArchiveError, name: str) -> Unread:
    cause = error.message.removeprefix(name).strip(" .")
    what = cause.removeprefix("is ") if cause.startswith("is ") else f"an archive that {cause}"
    return Unread(what, error.remedy)


def _container_in(tree: Tree, name: str, file: Path) -> Container | None:
    """Where there is none, notes any code that the file hides in another way."""
    if name in tree.unread or name in tree.corrupt:
        return None
    binary = tree.binaries.get(name)
    if binary is None:
        head = read_head(file)
        container = _container_of(head, name, file)
        if container is None:
            _note_hidden_code(tree, name, file, head)
        return container
    if binary.appended:
        return containers.appended_container(file, binary.appended.offset)
    return None


def _container_of(head: bytes, name: str, file: Path) -> Container | None:
    if head.startswith(SCRIPT_MAGIC):
        return containers.script_container(file)
    return containers.container_of(head, name)


def _note_hidden_code(tree: Tree, name: str, file: Path, head: bytes) -> None:
    """In a file that is neither a binary nor an archive."""
    if head.startswith(SCRIPT_MAGIC) and containers.script_end(file) is not None:
        tree.unread[name] = AFTER_A_SCRIPT
    elif wraps_cuda_code(head):
        tree.unread[name] = WRAPPED_CUDA_CODE


def _archive_trees(container: Container, path: Path, name: str, place: _Place) -> Trees:
    """`name` is what the user knows the archive as, since one that is nested is read from a copy."""
    from gpuship.work.lifetime import temporary_folder

    if place.depth > MAX_NESTING:
        raise ArchiveError(f"{name} is nested more than {MAX_NESTING} archives deep.", "Unpack it first.")
    tree = Tree(form=container.form)
    inner: Trees = []
    with temporary_folder() as scratch, containers.listing(container, path, name, place.allowance) as listing:
        copy = scratch / "member"
        for member in listing:
            _add_member(tree, member, copy)
            if copy.exists():
                inner += _inner_trees(tree, member.path, copy, place)
                copy.unlink()
    if tree.declared.depends:  # conda's older packages are plain tars
        tree.form = Form.PACKAGE
    if tree.form == Form.WHEEL:
        tree.declared.tags = _tags_in_name(name) or tree.declared.tags
    return _enclosed(tree, inner, place)


def _tags_in_name(wheel: str) -> tuple[str, ...]:
    """pip goes by these, and not by those inside."""
    fields = Path(wheel).stem.split("-")
    return ("-".join(fields[-3:]),) if len(fields) in (5, 6) else ()


def _add_member(tree: Tree, member: Member, copy: Path) -> None:
    """Leaves a binary, or an archive to look into, in `copy`."""
    if member.kind == MemberKind.LINK:
        tree.add_link(member.path, member.link)
    elif member.kind == MemberKind.FOLDER:
        tree.add_folder(member.path)
    elif member.kind == MemberKind.HARDLINK:
        tree.add_twin(member.path, member.link)
    elif member.content is None:
        return
    elif is_declaration(member.path):
        tree.declared.read(member.path, member.content)
        tree.add(member.path, b"", None, executable=member.executable)
    else:
        _add_file(tree, member, member.content, copy)


def _add_file(tree: Tree, member: Member, content: IO[bytes], copy: Path) -> None:
    head = content.read(HEAD)
    if not _may_hold_code(head, member.path):
        tree.add(member.path, head, None, executable=member.executable)
        return
    with copy.open("wb") as file:
        file.write(head)
        shutil.copyfileobj(content, file, COPY_BUFFER)
    tree.add(member.path, head, copy, executable=member.executable)


def _may_hold_code(head: bytes, name: str) -> bool:
    if looks_binary(head, name) or containers.container_of(head, name):
        return True
    return head.startswith(SCRIPT_MAGIC) or wraps_cuda_code(head)
