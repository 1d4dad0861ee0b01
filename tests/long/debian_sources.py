"""Fetches what an example's debian.txt lists, through this machine's own package sources, and with no need of root.

Its line `source NAME VERSION` unpacks the authors' archive, without Debian's patches, into upstream/.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpuship.archives.unpack import unpack

SETTINGS = """
Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "{folder}/none";
Dir::State::Lists "{folder}/lists";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}/cache";
Debug::NoLocking "true";
APT::Sandbox::User "root";
Acquire::Languages "none";
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""
SUITE = "bookworm"


def output(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, text=True, stdout=subprocess.PIPE).stdout


class Apt:
    def __init__(self, folder):
        self.folder = folder
        for name in ("lists/partial", "cache/archives/partial", "none"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "apt.conf").write_text(SETTINGS.format(folder=folder))
        (folder / "sources.list").write_text(f"deb-src {mirror()} {SUITE} main\n")
        self("update")

    def __call__(self, *arguments, cwd=None):
        return output("apt-get", "--config-file", self.folder / "apt.conf", "-qq", *arguments, cwd=cwd)

    def source(self, place, name, version):
        """Debian's own revision may move on, while the authors' archive stays."""
        files = Path(tempfile.mkdtemp(dir=self.folder))
        self("source", "--download-only", "--only-source", name, cwd=files)
        archives = [file for file in files.glob(f"{name}_{version}.orig.tar.*") if file.suffix != ".asc"]
        if not archives:
            sys.exit(f"Debian {SUITE} no longer has {name} {version}. Name its version of today in debian.txt.")
        unpack(archives[0], files / "unpacked")
        (top,) = (files / "unpacked").iterdir()
        shutil.move(top, place)


def mirror():
    found = output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
    for address in found:
        if address.rstrip("/").endswith("/debian"):
            return address
    sys.exit("This needs a machine whose apt knows a mirror of Debian.")


def fetch(example):
    listing = example / "debian.txt"
    if listing.exists() and not (example / "upstream").exists():
        _, name, version = listing.read_text().split()
        with tempfile.TemporaryDirectory() as scratch:
            Apt(Path(scratch)).source(example / "upstream", name, version)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
