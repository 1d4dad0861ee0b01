"""Programs from this machine's own package sources, unpacked into the user's cache with no need of root."""

import platform
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpuship import events
from gpuship.errors import DownloadError
from gpuship.records import codec
from gpuship.toolchains.toolbox import made_once, smoke_tools_folder
from gpuship.version import module_digest
from gpuship.work import process

_LIBRARY_PACKAGES = ("lib", "zlib", "ocl-icd")
_MACHINES_OWN = ("libc6_", "libc-")  # glibc must match the machine's loader
# With an empty list of what is installed, the folder is whole whatever this machine gains or loses later.
_SETTINGS = """
Dir::State::Lists "{folder}/lists";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}/cache";
Dir::Cache::archives "archives";
Debug::NoLocking "true";
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def distribution() -> list[str]:
    """This machine's distribution, then those that it derives from."""
    release = _os_release()
    return [release.get("ID", ""), *release.get("ID_LIKE", "").split()]


def can_fetch() -> bool:
    return "debian" in distribution() and shutil.which("apt-get") is not None


def fetch(package: str, finish: Callable[[Path], None] | None = None) -> Path:
    """A root folder with the package and its libraries. `finish` stands for the package's install scripts."""

    def make(root: Path) -> None:
        with events.progress(f"Fetching {package}", None, "packages") as advance:
            _download_and_unpack(package, root, advance)
        if finish:
            finish(root)

    release = _os_release()
    makers = [__name__]
    if finish:
        makers.append(finish.__module__)
    digest = codec.digest([module_digest(*makers), package, release.get("ID"), release.get("VERSION_ID")])
    return made_once(digest, make, smoke_tools_folder(), what=f"{package} from apt")


def library_path(root: Path) -> str:
    """Where a fetched program's libraries are."""
    folders = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu"), root / "usr/lib"]
    return ":".join(map(str, folders))


def _os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _download_and_unpack(package: str, root: Path, advance: Callable[[int], None]) -> None:
    def unpack(archive: Path) -> None:
        _must_succeed(package, process.run(["dpkg-deb", "--extract", archive, root]))
        advance(1)

    with tempfile.TemporaryDirectory(dir=root) as name:
        archives = _download(package, Path(name))
        wanted = [archive for archive in archives if _is_wanted(archive.name, package)]
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(unpack, wanted))


def _download(package: str, folder: Path) -> list[Path]:
    for name in ("lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "apt.conf").write_text(_SETTINGS.format(folder=folder))
    apt: list[str | Path] = ["apt-get", "--config-file", folder / "apt.conf", "-qq"]
    # One source that fails need not be the one that has the package, so the update's result only explains.
    update = process.run([*apt, "update"])
    download = process.run([*apt, "install", "--download-only", package])
    _must_succeed(package, process.Result(download.status, update.output + download.output))
    return sorted(folder.glob("cache/archives/*.deb"))


def _is_wanted(file: str, package: str) -> bool:
    is_library = file.startswith(_LIBRARY_PACKAGES) and not file.startswith(_MACHINES_OWN)
    return is_library or file.startswith(f"{package}_")


def _must_succeed(package: str, result: process.Result) -> None:
    if result.status:
        said = " ".join(result.output.strip().splitlines()[-2:])
        raise DownloadError(f"apt could not fetch {package}: {said}", "Check the network and the free disk space.")
