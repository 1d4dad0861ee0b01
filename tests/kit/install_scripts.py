"""Runs the install scripts as a user would, on a machine whose GPUs and system folders a test makes up."""

import functools
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

import gpuship
from gpuship.compat.lookup import table_of_machines
from gpuship.compat.shells import quoted_for_powershell
from gpuship.publish.scripts import install_scripts
from gpuship.records.assets import asset_names
from gpuship.records.manifest import Channel, Manifest, channel_bytes, manifest_bytes
from gpuship.toolchains import debian
from gpuship.work.packs import write_pack
from kit.releases import Releases, target
from kit.servers import Files
from kit.tools import conda, need, run, script, small_program

SH, PS1 = "install.sh", "install.ps1"
# With these it needs no ICU, which a bare Debian lacks, and sends nothing anywhere.
POWERSHELL_ENV = {
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    "DOTNET_TieredPGO": "0",  # it would only cost time
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
    "NO_COLOR": "1",
    "TERM": "dumb",
}
WINDOWS_ENV = {"OS": "Windows_NT", "PROCESSOR_ARCHITECTURE": "AMD64"}
ONE_WORKER = pytest.mark.xdist_group("install scripts")  # so that PowerShell starts and warms up once
_HOSTS_PROGRAMS = "awk cat chmod chown echo find flock getconf grep gzip head ln mkdir mktemp mv printf readlink"
_HOSTS_PROGRAMS += " rm rmdir sed sh sha256sum sleep sort stat tar timeout touch tr uname xargs"
_SYSTEM_PATHS = ("/sys/", "/dev/nvidiactl", "/usr/lib/wsl/", "/proc/self/mountinfo")
_DONE = "<<done>>"


@functools.cache
def busybox():
    if shutil.which("busybox") or not debian.can_fetch():
        return Path(need("busybox", "busybox"))
    return next(debian.fetch("busybox").glob("**/bin/busybox"))


@functools.cache
def client(name):
    """curl or wget, and the variables by which a fetched one finds the libraries of its libraries."""
    program = small_program(name, name)
    if shutil.which(name):
        return f'exec {program} "$@"'
    return f'LD_LIBRARY_PATH={debian.library_path(program.parents[2])} exec {program} "$@"'


def pwsh():
    return conda("powershell") / "powershell/pwsh"


@functools.cache
def text_of(name, address=None):
    return install_scripts(Manifest(1, "app", "1", (), address=address))[name].decode()


def with_other_ending(name, code):
    """The script's functions, and then this code in place of its own last step."""
    if name == SH:
        return text_of(SH).replace('main "$@" </dev/null', f"set -eu\n{code}")
    return text_of(PS1).partition("if (-not (Invoke-Reporting")[0] + code + "\n} @args)"


def nvidia_smi(*gpus):
    """Each GPU is a name, a driver and a capability. Without one, the driver is too old to know that field."""
    in_full = "\n".join(", ".join(gpu) for gpu in gpus)
    if all(len(gpu) == 3 for gpu in gpus):
        return f"echo '{in_full}'"
    return f"case $1 in *compute_cap*) echo 'Field is not valid to query.'; exit 2 ;; esac; echo '{in_full}'"


class Session:
    """One PowerShell for many commands, since it starts slowly. It stands for the user's open shell."""

    def __init__(self, home):
        env = POWERSHELL_ENV | {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        # The first `catch` defines $_, which a test would take for a variable that the script left behind.
        loop = "try { throw } catch { }; "
        loop += "while ($line = [Console]::In.ReadLine()) { $ok = 0; try { iex $line } catch { $ok = 1 }; "
        loop += f'Write-Host "{_DONE}$ok" }}'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._process = subprocess.Popen([pwsh(), "-NoProfile", "-Command", loop], env=env, encoding="utf-8", **pipes)

    def run(self, line):
        print(line, file=self._process.stdin, flush=True)
        said = ""
        for output in self._process.stdout:
            if output.startswith(_DONE):
                return int(output.removeprefix(_DONE)), said
            said += output
        raise AssertionError(f"The shell has closed.\n{said}")

    def close(self):
        self._process.communicate()


@pytest.fixture(scope="session")
def powershell(tmp_path_factory):
    session = Session(tmp_path_factory.mktemp("powershell"))
    yield session
    session.close()


class User:
    """With one shell: dash or bash with the host's programs, BusyBox with its own, or PowerShell as if on Windows."""

    def __init__(self, folder, shell, session=None, downloader="curl"):
        self.shell, self.session = shell, session
        self.downloader = "wget" if shell == "busybox" else downloader
        self.os = "windows" if session else "linux"
        self.home, self.bin, self.root = folder / "home", folder / "bin", folder / "root"
        self.into = self.home / "it's my “äpp” [1]"
        self.env = {"HOME": str(self.home), "PATH": str(self.bin), "TMPDIR": str(folder / "tmp")}
        for path in (self.home, self.bin, folder / "tmp"):
            path.mkdir(parents=True)
        if session:
            self.env = WINDOWS_ENV | {"LOCALAPPDATA": str(self.home), "SystemRoot": str(self.root)}
            self.env |= {"PATH": str(self.bin), "GPUSHIP_CACHE": "", "PROCESSOR_ARCHITEW6432": ""}
        elif shell == "busybox":
            run(busybox(), "--install", "-s", self.bin)
        else:
            for name in _HOSTS_PROGRAMS.split():
                (self.bin / name).symlink_to(shutil.which(name))
            script(self.bin / downloader, client(downloader))
        self.script = folder / (PS1 if session else SH)
        self.save()

    def save(self, address=None):
        text = text_of(self.script.name, address)
        for path in _SYSTEM_PATHS:
            text = text.replace(path, f"{self.root}{path}")
        self.script.write_text(text)

    def has(self, program, text):
        (self.bin / program).unlink(missing_ok=True)
        script(self.bin / program, text)

    def command(self, *flags):
        return [self.bin / "sh" if self.shell == "busybox" else need(self.shell, self.shell), self.script, *flags]

    def run(self, *flags, status=0):
        if self.session:
            text = f"[IO.File]::ReadAllText({quoted_for_powershell(str(self.script))})"
            words = " ".join(quoted_for_powershell(str(flag)) for flag in flags)
            return self.paste(f"& ([scriptblock]::Create({text})) {words}", status)
        return self._said(self.command(*flags), status)

    def paste(self, line, status=0):
        if not self.session:
            return self._said([self.bin / "sh", "-c", line], status)
        settings = "".join(f"$env:{name} = {quoted_for_powershell(value)}; " for name, value in self.env.items())
        ended, said = self.session.run(f"{settings}Set-Location -LiteralPath '{self.home}'; {line}")
        assert ended == status, said
        return said

    def install(self, source, *flags, status=0):
        return self.run("--from", source, "--into", self.into, *flags, status=status)

    def is_refused(self, source, *flags):
        """What it says. Nothing may have changed but the cache."""
        before = self._belongings()
        said = self.install(source, *flags, status=1)
        assert self._belongings() == before and "error: " in said
        return said

    def with_gpuship(self, source, **options):
        return gpuship.install(source, self.into, machine=f"os={self.os},gpu=none", **options)

    @property
    def receipt(self):
        return json.loads((self.into / ".gpuship.json").read_bytes())

    @property
    def files(self):
        found = tree(self.into)
        return {name: text for name, text in found.items() if text is not None and name != ".gpuship.json"}

    def _said(self, command, status):
        result = run(*command, env=self.env, cwd=self.home, status=status)
        assert not os.listdir(self.env["TMPDIR"])  # noqa: PTH208
        return result.stdout + result.stderr

    def _belongings(self):
        return {name: text for name, text in tree(self.home).items() if not name.startswith((".cache", "gpuship"))}


def users(*shells):
    """A fixture with a user of each of these shells. `wget` is dash with GNU's wget in place of curl."""

    @pytest.fixture(params=shells)
    def user(request, tmp_path):
        if request.param == "pwsh":
            return User(tmp_path / "user", "pwsh", request.getfixturevalue("powershell"))
        if request.param == "wget":
            return User(tmp_path / "user", "dash", downloader="wget")
        return User(tmp_path / "user", request.param)

    return user


def only(*shells):
    """For a test that needs fewer users than its file has."""
    return pytest.mark.parametrize("user", shells, indirect=True)


def tree(folder):
    """A folder is None, and a link is its text after an arrow."""
    found = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            found[name] = f"-> {path.readlink()}"
        else:
            found[name] = None if path.is_dir() else path.read_text(errors="replace")
    return found


class Shelf:
    """A store's files, written straight, since the publisher takes a second for what these tests do not read."""

    def __init__(self, folder, os):
        self.root, self.os = folder / "site", os
        self.path = self.root / "app"
        self._releases = Releases(folder / "work", self.root)

    def pack(self, files):
        """A Path is a link, and text that starts with #! a program."""
        sources = {}
        for number, (name, content) in enumerate(files.items()):
            sources[name] = source = self._releases.workspace.build / str(number)
            source.unlink(missing_ok=True)
            if isinstance(content, Path):
                source.symlink_to(content)
            else:
                source.write_text(content)
                source.chmod(0o755 if content.startswith("#!") else 0o644)
        return write_pack(sources, "part", self.os, self._releases.workspace)

    def add(self, version, *packs, targets=None, programs=()):
        """Each pack is its files."""
        made = tuple(map(self.pack, packs or [{"bin/app": version}]))
        targets = [replace(each, packs=made, programs=programs) for each in targets or [target(os=self.os)]]
        manifest = Manifest(1, "app", version, tuple(targets))
        files = {pack.path: (self._releases.workspace.dist / pack.path).read_bytes() for pack in made}
        files[f"{version}/manifest.json"] = manifest_bytes(manifest)
        files[f"{version}/machines.tsv"] = table_of_machines(manifest).encode()
        files["channels/latest.json"] = channel_bytes(Channel(version))
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)
        return manifest

    def release(self, manifest, tag):
        """As a release of the repository me/app."""
        folder = self.root / "me/app/releases/download" / tag
        shutil.copytree(self.path / manifest.version, folder)
        for path, name in asset_names(manifest).items():
            shutil.copy(self.path / path, folder / name)


@pytest.fixture
def shelf(user, tmp_path):
    return Shelf(tmp_path, user.os)


def answering(answer, requests=None):
    """A handler for files. `answer(request)` may give a status, an address to redirect to, or a body."""

    class Handler(Files):
        def do_GET(self):
            if requests is not None:
                requests.append(self)
            reply = answer(self)
            if reply is None:
                return super().do_GET()
            if isinstance(reply, int):
                return self.send_error(reply)
            body = reply if isinstance(reply, bytes) else b""
            self.send_response(200 if body else 302)
            self.send_header("Content-Length", str(len(body)))
            if not body:
                self.send_header("Location", reply)
            self.end_headers()
            return self.wfile.write(body)

    return Handler


@contextmanager
def started(user, *flags):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(user.command(*flags), env=user.env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
