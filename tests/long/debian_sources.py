"""Fetches what an example's debian.txt lists, through this machine's own package sources, and with no need of root.

A line `source NAME VERSION` unpacks the authors' archive, without Debian's patches, into upstream/.
A line `crates PACKAGE...` unpacks those librust packages, and all that they need, into crates/ for Cargo.
"""

import re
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
APT::Install-Recommends "false";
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
        (folder / "sources.list").write_text(
            "".join(f"{kind} {mirror()} {SUITE} main\n" for kind in ("deb", "deb-src"))
        )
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

    def crates(self, place, *packages):
        files = Path(tempfile.mkdtemp(dir=self.folder))
        needed = re.findall(r"(?m)^Inst (librust-\S+)", self("install", "--simulate", *packages))
        self("download", *needed, cwd=files)
        for package in sorted(files.glob("*.deb")):
            output("dpkg-deb", "--extract", package, files)
        shutil.move(files / "usr/share/cargo/registry", place)


def mirror():
    found = output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
    for address in found:
        if address.rstrip("/").endswith("/debian"):
            return address
    sys.exit("This needs a machine whose apt knows a mirror of Debian.")


def fetch(examples):
    missing = []
    for example in examples:
        listing = example / "debian.txt"
        for line in listing.read_text().splitlines() if listing.exists() else []:
            kind, *arguments = line.split()
            place = example / {"source": "upstream", "crates": "crates"}[kind]
            if not place.exists():
                missing.append((kind, place, arguments))
    if not missing:
        return
    with tempfile.TemporaryDirectory() as scratch:
        apt = Apt(Path(scratch))
        for kind, place, arguments in missing:
            getattr(apt, kind)(place, *arguments)


if __name__ == "__main__":
    fetch([Path(name) for name in sys.argv[1:]])
