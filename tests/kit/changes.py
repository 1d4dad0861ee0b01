"""A small project that reads its inputs in every awkward way, and the changes that its author might make."""

import os
import shutil
import signal
import subprocess
import sys
import time

from kit.project import HEAD, Project, git

CONFIG = (
    HEAD
    + """
source: src
parts:
  app:
    cmake: {NUMBER: 1, GENERATE: OFF, WRITE_TO_SOURCE: OFF}
  tool:
    needs: [app]
    run: [sh, tool.sh, "{out}", "{parts.app}"]
    files: {doc: ["{source}/../notes/*.txt"]}
"""
)
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(app C)
file(GLOB units units/*.c ../more/*.c)
file(STRINGS ../EDITION edition)
execute_process(COMMAND git describe --tags --always --dirty WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} OUTPUT_FILE
                ${CMAKE_BINARY_DIR}/described)
if(GENERATE)
  file(WRITE ${CMAKE_BINARY_DIR}/made/value.h "#define VALUE -${NUMBER}")
endif()
if(WRITE_TO_SOURCE)
  file(WRITE ${CMAKE_SOURCE_DIR}/first/value.h "#define VALUE -1000")
endif()
add_executable(app main.c ${units})
target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR}/made first ../early second ../include)
target_compile_options(app PRIVATE -Wa,-I${CMAKE_SOURCE_DIR})
set_source_files_properties(main.c PROPERTIES COMPILE_DEFINITIONS "EDITION=${edition}")
add_custom_command(OUTPUT shader.txt DEPENDS shader.comp
                   COMMAND ${CMAKE_C_COMPILER} -E -P -x c ${CMAKE_SOURCE_DIR}/shader.comp -o shader.txt)
add_custom_target(shader ALL DEPENDS shader.txt)
install(TARGETS app)
install(FILES ${CMAKE_BINARY_DIR}/described ${CMAKE_BINARY_DIR}/shader.txt DESTINATION share)
install(DIRECTORY data DESTINATION share USE_SOURCE_PERMISSIONS)
"""
MAIN = r"""
#include <stdio.h>
#include <value.h>
#include <outer.h>
#if __has_include(<optional.h>)
#define OPTIONAL 1
#else
#define OPTIONAL 0
#endif
#define EMBED(file) ".section .rodata\n.inc" "bin " #file "\n.text"
__asm__(EMBED("blob.bin"));
int main(void) { printf("%d %d %d %d\n", VALUE, OUTER, OPTIONAL, EDITION); }
"""
TOOL = """
mkdir -p "$1/tool"
cat ../include/outer.h ../linked/choice.txt "$2/share/shader.txt" > "$1/tool/read"
cksum < "$2/bin/app" > "$1/tool/app"
ls data ../more > "$1/tool/listed"
"""
FILES = {
    "matrix.yaml": CONFIG,
    ".gitignore": "/build/\n/dist/\n",
    "EDITION": "100\n",
    "include/outer.h": "#define OUTER 100\n",
    "include/common.glsl": "100\n",
    "more/far.c": "int far = 100;\n",
    "notes/a.txt": "100\n",
    "one/choice.txt": "100\n",
    "two/choice.txt": "200\n",
    "src/CMakeLists.txt": CMAKE,
    "src/main.c": MAIN,
    "src/tool.sh": TOOL,
    "src/blob.bin": "100",
    "src/data/a": "100",
    "src/second/value.h": "#define VALUE 100\n",
    "src/shader.comp": '#include "local.glsl"\n#include "../include/common.glsl"\n',
    "src/local.glsl": "100\n",
    "src/units/near.c": "int near = 100;\n",
}
# Each holds one number of three digits, so an edit keeps its size.
NUMBERED = {name: text for name, text in FILES.items() if "100" in text and len(text) < 30}


class Author:
    """Each public method is one kind of change."""

    def __init__(self, folder, random, env):
        self.project = Project(folder, FILES)
        self._random = random
        self._env = env
        for name in ("CMakeLists.txt", "main.c"):
            (self.project / name).unlink()
        (self.project / "linked").symlink_to("one")
        git(self.project, "init", "--quiet")
        self._commit()

    def edit_inside(self):
        self._edit(self._choose(NUMBERED, inside=True))

    def edit_outside(self):
        self._edit(self._choose(NUMBERED, inside=False))

    def edit_and_keep_the_time(self):
        name = self._random.choice(sorted(NUMBERED))
        before = (self.project / name).stat()
        self._edit(name)
        os.utime(self.project / name, ns=(before.st_atime_ns, before.st_mtime_ns))

    def set_a_time(self):
        moment = self._random.choice([1_000_000_000, time.time()])
        os.utime(self.project / self._random.choice(sorted(NUMBERED)), (moment, moment))

    def hide_a_header_inside(self):
        self._toggle("src/first/value.h", f"#define VALUE {self._number()}\n")

    def hide_a_header_outside(self):
        self._toggle("early/value.h", f"#define VALUE {self._number()}\n")

    def answer_has_include(self):
        self._toggle(self._random.choice(["src/second/optional.h", "include/optional.h"]), "\n")

    def add_to_a_glob(self):
        name = self._random.choice(["src/units/new.c", "more/new.c", "notes/new.txt"])
        self._toggle(name, f"int in_{name[:3]} = {self._number()};\n")

    def rename(self):
        first, second = (self.project / "src/data/x", self.project / "src/data/y")
        first.rename(second) if first.exists() else first.write_text(self._number())

    def change_a_mode(self):
        path = self.project / "src/data/a"
        path.chmod(path.stat().st_mode ^ 0o111)

    def turn_a_file_into_a_link(self):
        """The link's text is the file's content, so the two have one digest."""
        path = self.project / "src/data/b"
        was_link = path.is_symlink()
        path.unlink(missing_ok=True)
        path.write_text("a") if was_link else path.symlink_to("a")

    def point_a_link_elsewhere(self):
        link = self.project / "linked"
        other = {"one": "two", "two": "one"}[link.readlink().name]
        link.unlink()
        link.symlink_to(other)

    def add_an_empty_folder(self):
        folder = self.project / "src/data/empty"
        folder.rmdir() if folder.exists() else folder.mkdir()

    def leave_a_cmake_cache(self):
        self._toggle("src/units/CMakeCache.txt", "")

    def generate_a_header(self):
        self._flip("GENERATE")

    def write_to_the_source(self):
        self._flip("WRITE_TO_SOURCE")

    def change_a_key(self):
        self.project.edit("matrix.yaml", "NUMBER: ", f"NUMBER: {self._random.randrange(1, 9)}+")

    def commit(self):
        self._commit()

    def tag(self):
        """On a commit of its own, since `describe` chooses between two tags by their time."""
        self._commit()
        git(self.project, "tag", f"v{self._random.getrandbits(32)}")

    def undo_the_edits(self):
        git(self.project, "checkout", "--", ".")

    def damage_a_record(self):
        records = [*self.project.folder.glob("build/*/*.json"), *self.project.folder.glob("build/parts/*/*.json")]
        records += self.project.folder.glob("dist/parts/*.json")
        self._edit(self._random.choice(sorted(NUMBERED)))
        self._random.choice(sorted(records)).write_text(self._random.choice(["", "[]", "{", "\0\0"]))

    def kill_a_build(self):
        name = self._random.choice(sorted(NUMBERED))
        self._edit(name)
        running = self._start()
        running.send_signal(self._random.choice([signal.SIGKILL, signal.SIGHUP]))
        running.wait()
        self._edit(name)

    def edit_during_a_build(self):
        name = self._random.choice(sorted(NUMBERED))
        self._edit(name)
        kept = (self.project / name).read_text()
        running = self._start()
        self._edit(name)
        running.wait()
        (self.project / name).write_text(kept)

    def _start(self):
        command = [sys.executable, "-m", "gpuship", "bundle", "--version", "1"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        running = subprocess.Popen(command, cwd=self.project.folder, env=os.environ | self._env, **quiet)
        time.sleep(self._random.uniform(0.4, 2))
        return running

    def _choose(self, names, inside):
        return self._random.choice([name for name in sorted(names) if name.startswith("src/") == inside])

    def _number(self):
        return str(self._random.randrange(101, 1000))

    def _edit(self, name):
        (self.project / name).write_text(NUMBERED[name].replace("100", self._number()))

    def _toggle(self, name, text):
        if (self.project / name).exists():
            (self.project / name).unlink()
        else:
            self.project.write({name: text})

    def _flip(self, key):
        is_on = f"{key}: ON" in (self.project / "matrix.yaml").read_text()
        old, new = ("ON", "OFF") if is_on else ("OFF", "ON")
        self.project.edit("matrix.yaml", f"{key}: {old}", f"{key}: {new}")

    def _commit(self):
        git(self.project, "add", "--all")
        git(self.project, "commit", "--quiet", "--allow-empty", "--message", "A change")


KINDS = [name for name in vars(Author) if not name.startswith("_")]


def clean_copy(project, folder):
    """All but what gpuship has made."""

    def ignored(parent, names):
        return ["build", "dist"] if parent == str(project.folder) else []

    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(project.folder, folder, symlinks=True, ignore=ignored, copy_function=shutil.copy)
    return Project.at(folder)
