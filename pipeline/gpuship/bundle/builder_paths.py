"""Finds the builder's folders in a part's files, where a user's machine would be asked for them in vain."""

import mmap
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuship.binaries.facts import Binary, BinaryKind, Span
from gpuship.binaries.read import read_head
from gpuship.binaries.tree import Tree
from gpuship.host.path_in_text import existing_path_at_start
from gpuship.records.audit import Finding, warning
from gpuship.records.plan import PartBuild
from gpuship.records.settings import Workspace
from gpuship.toolchains.baked_prefix import CA_BUNDLE, Moved
from gpuship.toolchains.toolbox import toolchains_folder

_CODE = "builder-path"
_CONTEXT = 4096  # the most that is read of a string or a line, to either side
_PATH_CHARACTER = re.compile(r"[\w.~-]")
_REST_OF_PATH = re.compile(r"""[^\s"':;,)]*""")
# As in __FILE__. Rust's and Go's strings have no end, so the next one follows at once.
_SOURCE_FILE = re.compile(
    r"\.(c|cc|cpp|cxx|c\+\+|cu|h|hh|hpp|hxx|h\+\+|cuh|inc|inl|ipp|tcc|tpp|def|f|f\d\d|s|y|yy|l|ll|pyx|pxd|rl|re|zig)\b"
    r"|\.(rs|go)|/include/",
    re.IGNORECASE,
)
_COMPILER = re.compile(r"/bin/([\w.-]+-)?(gcc|g\+\+|cc|c\+\+|clang|clang\+\+|nvcc|rustc)(\.exe)?$")
_FLAGS = re.compile(r"""(^|[\s'"])(-[ILBD]|-W[la],|-isystem|-specs=|-f[a-z-]+-map=|--[a-z-]*(prefix|dir)=)""")
_COMMENT = re.compile(r"\s*(#(?!!|\s*define)|//|/?\*|;|rem\s)", re.IGNORECASE)
_PROSE = re.compile(r".*\.(md|rst|txt|html?|log|map|\d\w*)", re.IGNORECASE)


@dataclass(frozen=True)
class _Folder:
    path: Path
    is_ours: bool  # gpuship named it. One of the user's, such as /app, may also be meant as the machine's.


def findings_in(shipped: Tree, stage: Path, part: PartBuild, workspace: Workspace) -> list[Finding]:
    """One for each file. Call it before the files are changed, while `shipped` still says where their strings are."""
    folders = _builders_folders(part, workspace)
    findings = []
    for path in shipped.executable:
        found = sorted(set(_paths_in(stage / path, shipped.binaries.get(path), folders)))
        if found:
            more = f" and {len(found) - 1} more" if len(found) > 1 else ""
            message = f"{path} names {found[0]}{more}, which only the builder has."
            remedy = "Find it relative to the program, set the project's option for that path, or do not ship the file."
            findings.append(warning(_CODE, path, message, remedy))
    return findings


def findings_of_moves(path: str, moves: Iterable[Moved]) -> list[Finding]:
    """For a file from `libs`, which was pointed away from its prefix."""
    findings = []
    for move in dict.fromkeys(moves):
        if not move.is_missed:
            continue
        message = f"{path} used {move.path} of the part's `libs`. It now looks at {move.now}, which a machine may lack."
        remedy = f"If it is needed, ship {{libs}}/{move.path} with `files`, and have the program tell the library."
        if move.path == CA_BUNDLE:
            remedy = "RHEL and SUSE keep their certificates elsewhere. Have the program tell the library where."
        findings.append(warning(_CODE, path, message, remedy))
    return findings


def make_pkg_config_relative(shipped: Tree, stage: Path, out: Path) -> None:
    """Such a file holds the folder that the part was installed in."""
    for path in shipped.executable:
        if path.endswith(".pc"):
            top = posixpath.relpath("/", f"/{posixpath.dirname(path)}")
            text = (stage / path).read_bytes()
            (stage / path).write_bytes(text.replace(os.fsencode(out.as_posix()), f"${{pcfiledir}}/{top}".encode()))


def _builders_folders(part: PartBuild, workspace: Workspace) -> list[_Folder]:
    ours = [toolchains_folder(), toolchains_folder().resolve(), workspace.build / "parts", workspace.build / "sources"]
    users = [workspace.root, (workspace.root / (part.recipe.source.folder or ".")).resolve()]
    folders = [_Folder(path, is_ours=True) for path in ours] + [_Folder(path, is_ours=False) for path in users]
    return list(dict.fromkeys(folders))


def _paths_in(file: Path, binary: Binary | None, folders: list[_Folder]) -> Iterator[str]:
    """Debug information is not searched, nor prose, nor data of a kind that is not known."""
    size = file.stat().st_size
    if binary and binary.kind != BinaryKind.STATIC:
        spans, ending, is_no_lookup = binary.constants + binary.variables, b"\0", _FLAGS.search
    elif size and b"\0" not in read_head(file) and not binary and not _PROSE.fullmatch(file.name):
        spans, ending, is_no_lookup = (Span(0, size),), b"\n", _COMMENT.match
    else:
        return
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for folder in folders:
            for before, after in _mentions(data, spans, folder.path, ending):
                if not is_no_lookup(before) and (path := _looked_for(folder, before, after)):
                    yield path


def _mentions(data: mmap.mmap, spans: Iterable[Span], folder: Path, ending: bytes) -> Iterator[tuple[str, str]]:
    """What stands before and after the folder, in each string or line that has it."""
    for spelling in {os.fsencode(folder), os.fsencode(folder.as_posix())}:
        for span in spans:
            at = data.find(spelling, span.offset, span.end)
            while at >= 0:
                end = at + len(spelling)
                before = data[max(span.offset, at - _CONTEXT) : at].rpartition(ending)[2]
                after = data[end : min(span.end, end + _CONTEXT)].partition(ending)[0]
                yield before.decode(errors="replace"), after.decode(errors="replace")
                at = data.find(spelling, end, span.end)


def _looked_for(folder: _Folder, before: str, after: str) -> str | None:
    """The path, unless it only tells how the file was built."""
    rest = _rest_of_path(folder.path.as_posix(), after.replace("\\", "/"))
    is_another_folder = bool(_PATH_CHARACTER.match(rest))
    if is_another_folder or _SOURCE_FILE.search(rest) or _COMPILER.search(rest):
        return None
    path = folder.path.as_posix() + rest
    if folder.is_ours:
        return path
    is_whole = not _PATH_CHARACTER.fullmatch(before[-1:])
    is_telling = len(Path(path).parts) > 2  # /app alone is not
    if is_whole and is_telling and os.path.lexists(path):
        return path
    return None


def _rest_of_path(folder: str, after: str) -> str:
    """Up to the first space or punctuation, or further if the builder has a file of that longer name."""
    found = _REST_OF_PATH.match(after)
    first_word = found[0] if found else ""
    existing = existing_path_at_start(folder + after)[len(folder) :]
    return max(first_word, existing, key=len)
