"""Packs installed packages, and those that they need, as wheels: installed_as_wheels.py FOLDER NAME...

A wheel's tests install its dependencies. On a GPU machine with no network, PIP_FIND_LINKS can name this folder.
"""

import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

REQUIRES = "Requires-Dist: "


def with_needs(names):
    packages, seen = {}, set()
    waiting = [Requirement(name) for name in names]
    while waiting:
        wanted = waiting.pop()
        if wanted in seen:
            continue
        seen.add(wanted)
        package = distribution(wanted.name)
        packages[package.name] = package
        needs = map(Requirement, package.requires or ())
        waiting += [need for need in needs if applies(need, wanted.extras)]
    return packages.values()


def applies(need, extras):
    return need.marker is None or any(need.marker.evaluate({"extra": extra}) for extra in ("", *extras))


def without_version(line):
    """What is installed may break a pin, and there is no other version to take."""
    if not line.startswith(REQUIRES):
        return line
    need = Requirement(line.removeprefix(REQUIRES))
    need.specifier = SpecifierSet()
    return f"{REQUIRES}{need}"


def pack(folder, package):
    files = [file for file in package.files if file.parts[0] != ".." and file.suffix != ".pyc"]
    info = next(Path(file.parts[0]) for file in files if file.parts[0].endswith(".dist-info"))
    tags = [line.removeprefix("Tag: ") for line in package.read_text("WHEEL").splitlines() if line.startswith("Tag: ")]
    with zipfile.ZipFile(folder / f"{info.stem}-{tags[-1]}.whl", "w", strict_timestamps=False) as wheel:
        for file in files:
            if file == info / "METADATA":
                wheel.writestr(str(file), "\n".join(map(without_version, file.read_text().splitlines())))
            elif file.locate().is_file():
                wheel.write(file.locate(), file)


if __name__ == "__main__":
    links = Path(sys.argv[1])
    links.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(pack, links), with_needs(sys.argv[2:])))
