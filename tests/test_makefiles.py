"""A Makefile that names its own compilers gets the target's."""

import os

from kit.project import Project

OPTIMISED = "#include <stdio.h>\n#if !__OPTIMIZE__ || !__SSE4_2__\n#error\n#endif\nint main(void) { puts(WORD); }\n"
MAKEFILE = """\
CC = gcc
HOSTCC ?= cc
CFLAGS ?= -O3
LDFLAGS =
NAME := app

all: $(NAME)

$(NAME): main.o
\t$(CC) -v
\t$(CC) $(LDFLAGS) -o $@ $^
main.o: main.c word.h
\t$(CC) $(CFLAGS) -include word.h -c -o $@ main.c
word.h:
\t$(HOSTCC) generate.c -o word.gen && ./word.gen > $@
"""
GENERATOR = '#include <stdio.h>\nint main(void) { puts("#define WORD \\"generated\\""); }\n'


def test_init_and_release_for_both_systems_use_no_compiler_of_the_builders(tmp_path):
    project = Project(tmp_path / "app", {"main.c": OPTIMISED, "generate.c": GENERATOR, "Makefile": MAKEFILE})
    (project / "CMakeLists.txt").unlink()
    (project / "matrix.yaml").unlink()
    project("init")
    project.edit("matrix.yaml", "os: [linux]", "os: [linux, windows]")
    project.edit("matrix.yaml", "# smoke:", "smoke: [{run: [bin/app], expect: generated}]")
    (tmp_path / "bin").mkdir()
    for name in ("gcc", "cc", "make"):
        (tmp_path / "bin" / name).symlink_to("/bin/false")
    project("release", "--version", "1", env={"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"})
    assert [target["evidence"][0]["kind"] for target in project.manifest("1")["targets"]] == ["native", "emulated"]
