"""Reads a project that has a `configure` script, or the source of one."""

import re
from pathlib import Path

from gpuship.matrix.survey import make
from gpuship.matrix.survey import project as p
from gpuship.matrix.survey.project import Project, every, first

_NAME = r"(?m)^\s*PACKAGE(?:_TARNAME)?='([^']+)'|\bAC_INIT\(\[?([\w +-]+)"
_SWITCH = r"--(?:enable|disable)-([a-z][\w-]*)"
_PROGRAMS = r"(?m)^bin_PROGRAMS\s*\+?=(.*)"
# Not {out}, which programs would look in for their data and translations on the user's machine.
_PREFIX = "--prefix=/"


def read(root: Path) -> Project:
    scripts = [root / name for name in ("configure", "configure.ac") if (root / name).is_file()]
    script = p.text_of(scripts[0])
    tools = ["make", *(["pkg-config"] if "PKG_CONFIG" in script or "PKG_CHECK" in script else [])]
    commands = []
    if not (root / "configure").is_file():
        tools += ["autoconf", "automake", "libtool"]
        commands.append(["autoreconf", "--install"])
    configure = ["./configure", _PREFIX]
    if commands or "--host" in script:
        configure.append("--host={triple}")
    configure += [f"--disable-{name}" for name in p.extras_among(every(_SWITCH, script)) if "gtk" not in name]
    commands += [configure, ["make"], ["make", "install", "DESTDIR={out}"]]
    makefiles = p.code_of(*p.own_files(root, "Makefile.am")) or p.code_of(*p.own_files(root, "Makefile.in"))
    name = re.search(_NAME, script)
    return Project(
        name=(name[1] or name[2]) if name else root.name,
        keys={"tools": tools, "run": commands},
        uses_cuda=make.uses_cuda(makefiles) or bool(first(r"\bnvcc\b", script) and p.own_files(root, "*.cu")),
        programs=tuple(
            word for line in every(_PROGRAMS, makefiles) for word in line.split() if re.fullmatch(r"[\w.+-]+", word)
        ),
    )
