"""Reads a Cargo package or workspace."""

import tomllib
from pathlib import Path
from typing import Any

from gpuship.errors import InputError
from gpuship.matrix.survey import project as p
from gpuship.matrix.survey.project import Project

Manifest = dict[str, Any]

_CUDA_CRATES = {"cudarc", "cust", "cuda-sys", "cuda-runtime-sys", "cuda-driver-sys", "rustacuda", "bindgen_cuda"}
_OUTPUT = "{triple}/release"


def read(root: Path) -> Project:
    try:
        return _read(root)
    except (tomllib.TOMLDecodeError, LookupError, TypeError, AttributeError, ValueError, NotImplementedError) as error:
        message = f"{root / 'Cargo.toml'} or a member's is not a Cargo manifest: {error}."
        raise InputError(message, "`cargo metadata` says what is wrong with it.") from error


def _read(root: Path) -> Project:
    top = _manifest(root)
    packages = {folder: manifest for folder, manifest in _members(root, top).items() if "package" in manifest}
    programs = [name for folder, manifest in packages.items() for name in _programs(folder, manifest)]
    libraries = [_library(manifest) for manifest in packages.values() if "cdylib" in _crate_types(manifest)]
    command = ["cargo", "build", "--release"]
    if "workspace" in top and "default-members" not in top["workspace"] and len(packages) > 1:
        command.append("--workspace")
    if (root / "Cargo.lock").is_file():
        command.append("--locked")
    uses_cuda = any(_uses_cuda(folder, manifest) for folder, manifest in packages.items())
    cuda_keys = {}
    if uses_cuda and (feature := p.cuda_switch_among(top.get("features", {}))):
        cuda_keys = {"run": [*command, "--features", feature]}
    globs = [glob.replace("**", _OUTPUT) for glob in p.build_tree_globs(programs, libraries)]
    return Project(
        name=top.get("package", {}).get("name") or root.name,
        keys={"tools": ["rust"], "run": command},
        uses_cuda=uses_cuda,
        cuda_keys=cuda_keys,
        programs=tuple(programs),
        files={"bin": globs},
    )


def _manifest(folder: Path) -> Manifest:
    return tomllib.loads(p.text_of(folder / "Cargo.toml"))


def _members(root: Path, top: Manifest) -> dict[Path, Manifest]:
    workspace = top.get("workspace", {})
    excluded = {root / name for name in workspace.get("exclude", [])}
    members = {} if "default-members" in workspace else {root: top}
    for pattern in workspace.get("default-members") or workspace.get("members", []):
        for file in sorted(root.glob(f"{pattern}/Cargo.toml")):
            if file.parent not in excluded:
                members[file.parent] = _manifest(file.parent)
    return members


def _programs(folder: Path, manifest: Manifest) -> list[str]:
    """The declared ones that need no feature, and those that Cargo finds by itself."""
    declared = manifest.get("bin", [])
    defaults = set(manifest.get("features", {}).get("default", []))
    names = [each["name"] for each in declared if defaults.issuperset(each.get("required-features", []))]
    if not manifest["package"].get("autobins", True):
        return names
    found = {folder / "src/main.rs": manifest["package"]["name"]}
    found |= {path: path.stem for path in sorted(folder.glob("src/bin/*.rs"))}
    found |= {path: path.parent.name for path in sorted(folder.glob("src/bin/*/main.rs"))}
    taken = {each["name"] for each in declared} | {folder / each["path"] for each in declared if "path" in each}
    return names + [name for path, name in found.items() if path.is_file() and taken.isdisjoint((path, name))]


def _crate_types(manifest: Manifest) -> list[str]:
    return list(manifest.get("lib", {}).get("crate-type", []))


def _library(manifest: Manifest) -> str:
    return str(manifest["lib"].get("name", manifest["package"]["name"])).replace("-", "_")


def _uses_cuda(folder: Path, manifest: Manifest) -> bool:
    crates = {*manifest.get("dependencies", {}), *manifest.get("build-dependencies", {})}
    script = folder / "build.rs"
    compiles_kernels = script.is_file() and p.every(r'\.cuda\(true\)|"nvcc"', p.text_of(script))
    return bool(compiles_kernels or crates & _CUDA_CRATES)
