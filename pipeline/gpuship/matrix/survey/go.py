"""Reads a Go module."""

import re
from pathlib import Path

from gpuship.matrix.survey import project as p
from gpuship.matrix.survey.project import Project, first

_MODULE = r'(?m)^module\s+"?([^\s"]+)'
_MAJOR_VERSION = re.compile(r"/v\d+$")
_IS_PROGRAM = re.compile(r"^package main\b", re.MULTILINE)
_IS_A_TOOL = re.compile(r"^//\s*(go:build|\+build)\b.*\b(ignore|tools|generate)\b", re.MULTILINE)
_LINKS_CUDA = re.compile(r"#cgo\b.*(-lcu(da|blas|fft|rand|sparse|solver)|-lnvrtc|pkg-config:.*\bcuda)")
_NO_PRODUCT = {"example", "examples", "internal", "tools", "scripts", "hack"}


def read(root: Path) -> Project:
    module = first(_MODULE, p.text_of(root / "go.mod")) or root.name
    name = _MAJOR_VERSION.sub("", module).rpartition("/")[2]
    texts = {path: p.text_of(path) for path in p.own_files(root, "*.go") if not path.name.endswith("_test.go")}
    mains = [path.parent for path, text in texts.items() if _IS_PROGRAM.search(text) and not _IS_A_TOOL.search(text)]
    folders = [folder.relative_to(root) for folder in dict.fromkeys(mains) if _module_of(folder) == root]
    products = [folder for folder in folders if _NO_PRODUCT.isdisjoint(folder.parts)] or folders
    packages = [f"./{folder.as_posix()}".removesuffix("/.") for folder in products] or ["./..."]
    return Project(
        name=name,
        keys={"tools": ["go"], "run": ["go", "build", "-o", "{out}/bin/", *packages]},
        uses_cuda=any(map(_LINKS_CUDA.search, texts.values())),
        programs=tuple(folder.name or name for folder in products),
    )


def _module_of(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if (each / "go.mod").is_file())
