"""The one-file installer's command line. It needs only Python 3.10's standard library."""

import argparse
import sys
from pathlib import Path

from gpuship import events
from gpuship.errors import GpushipError
from gpuship.installer.install import install
from gpuship.records import codec
from gpuship.records.installed import Installed
from gpuship.records.text import human_size


def summary(installed: Installed) -> str:
    what = f"{installed.name} {installed.version} ({installed.target})"
    ending = (
        f"Installed {what} in {installed.path}" if installed.changed else f"{what} is up to date in {installed.path}"
    )
    return f"{installed.reason}\n{ending}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="install.pyz", description="Installs the best build for this machine.")
    parser.add_argument("--from", dest="source", required=True, metavar="STORE/NAME", help="a URL or a folder")
    parser.add_argument("--into", required=True, type=Path, metavar="DIR")
    parser.add_argument("--version")
    parser.add_argument("--channel", help="default: latest")
    parser.add_argument("--machine", default="this", metavar="SPEC")
    parser.add_argument("--require-gpu", action="store_true", help="fail rather than install the CPU build")
    parser.add_argument("--key", help="a minisign public key, or its file; needs the package cryptography")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args(sys.argv[2:] if sys.argv[1:2] == ["install"] else sys.argv[1:])
    try:
        with events.listening(_show):
            installed = install(
                given.source,
                given.into,
                given.version,
                given.channel,
                given.machine,
                given.key,
                require_gpu=given.require_gpu,
            )
    except GpushipError as error:
        print(f"error: {error}", file=sys.stderr)
        if given.json:
            print(codec.dumps({"error": {"message": error.message, "remedy": error.remedy}}).decode(), end="")
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
    text = codec.dumps(installed).decode().strip() if given.json else summary(installed)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _show(event: events.Event) -> None:
    if isinstance(event, events.Note):
        print(event.text, file=sys.stderr)
    elif isinstance(event, events.Progress) and event.closed:
        print(f"{event.label}: {human_size(event.done)}", file=sys.stderr)
