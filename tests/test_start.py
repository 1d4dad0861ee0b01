"""Follows docs/start.md as a reader would. With REFRESH_DOCS=1 it first writes the real output into the page."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from kit.tools import ROOT, path_with, qemu, script

PAGE = ROOT / "docs/start.md"
BLOCK = re.compile(r"(?ms)^```(?P<language>\w+)(?: file=(?P<file>\S+))?\n(?P<text>.*?)^```")
SHOWN_FOLDER = "/home/you/squares"
# Whether these come depends on the caches, on what else is running, and on the kernel.
PASSING_LINE = re.compile(r" *(\.\.\. |Waiting for |\d+ ran with children)")
TIME_OR_SIZE = re.compile(r"[\d.]+ (s|min|[kMG]?B)\b")


class Reader:
    def __init__(self, folder):
        self.folder = folder / "squares"
        self.folder.mkdir()
        shutil.copy(ROOT / "gpuship.lock", self.folder)
        no_gpu = script(folder / "bin/nvidia-smi", "exit 0").parent
        self.env = os.environ | {"PATH": path_with(no_gpu, Path(sys.executable).parent), "FORCE_COLOR": ""}

    def follow(self, block):
        """Returns the block as it would be after doing what it says."""
        if block["file"]:
            (self.folder / block["file"]).write_text(block["text"])
        if block["language"] != "console":
            return block[0]
        commands = re.findall(r"(?m)^\$ (.*)", block["text"])
        return "```console\n" + "".join(f"$ {command}\n{self.run(command)}" for command in commands) + "```"

    def run(self, command):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        result = subprocess.run(shlex.split(command), cwd=self.folder, env=self.env, **streams)
        is_meant_to_fail = command.startswith("gpuship check")
        assert result.returncode == int(is_meant_to_fail), result.stdout
        lines = result.stdout.replace(str(self.folder), SHOWN_FOLDER).splitlines(keepends=True)
        return "".join(line for line in lines if not PASSING_LINE.match(line))


def stable_lines(page):
    return [" ".join(TIME_OR_SIZE.sub("N", line).split()) for line in page.splitlines()]


def test_the_first_page_shows_what_its_commands_print(tmp_path, room):
    qemu("x86_64")  # the page shows the run on the oldest promised CPU
    real = BLOCK.sub(Reader(tmp_path).follow, PAGE.read_text("utf-8"))
    if os.environ.get("REFRESH_DOCS"):
        PAGE.write_text(real, "utf-8")
    assert stable_lines(PAGE.read_text("utf-8")) == stable_lines(real)
    assert "\nsquares 0.1.0\n```" in real
