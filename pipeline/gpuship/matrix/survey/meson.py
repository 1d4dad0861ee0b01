"""Reads a Meson project."""

import re
from pathlib import Path

from gpuship.matrix.survey import project as p
from gpuship.matrix.survey.project import Project, every, first

_PROJECT_NAME = r"\bproject\s*\(\s*'([^']+)'"
_REQUIRES_CUDA = r"\bproject\s*\(\s*'[^']*'[^)]*'cuda'"
_USES_CUDA = (
    rf"{_REQUIRES_CUDA}|\b(?:add_languages|dependency|import)\s*\([^)]*'(?:unstable-)?cuda'"
    r"|\bfind_program\s*\([^)]*'nvcc'"
)
_SWITCH = r"\boption\s*\(\s*'([\w-]+)'(?:(?!\boption\s*\()[\s\S])*?\btype\s*:\s*'(boolean|feature)'"
_INSTALLS = r"\binstall\s*:\s*(?!\s|false)"
_PROGRAM = r"\bexecutable\s*\(\s*'([\w.+-]+)'\s*,"
_INSTALLED_PROGRAM = rf"{_PROGRAM}(?:(?!\bexecutable\s*\()[\s\S])*?{_INSTALLS}"
_SHARED_LIBRARY = r"\b(?:shared_library|shared_module|library|both_libraries)\s*\(\s*'([\w.+-]+)'\s*,"
_OFF = {"boolean": "false", "feature": "disabled"}
_ON = {"boolean": "true", "feature": "enabled"}


def read(root: Path) -> Project:
    code = p.code_of(*p.own_files(root, "meson.build"))
    declared = [root / name for name in ("meson.options", "meson_options.txt") if (root / name).is_file()]
    kinds = dict(re.findall(_SWITCH, p.code_of(*declared)))
    options = {name: _OFF[kinds[name]] for name in p.extras_among(kinds)}
    uses_cuda = bool(every(_USES_CUDA, code))
    cuda_keys = {}
    if uses_cuda and not every(_REQUIRES_CUDA, code) and (switch := p.cuda_switch_among(kinds)):
        options[switch] = _OFF[kinds[switch]]
        cuda_keys = {"meson": {switch: _ON[kinds[switch]]}}
    programs = every(_INSTALLED_PROGRAM, code) or every(_PROGRAM, code)
    files = {}
    if not every(_INSTALLS, code):
        files = {"bin": p.build_tree_globs(programs, every(_SHARED_LIBRARY, code))}
    return Project(
        name=first(_PROJECT_NAME, code) or root.name,
        keys={"meson": options},
        uses_cuda=uses_cuda,
        cuda_keys=cuda_keys,
        programs=programs,
        files=files,
    )
