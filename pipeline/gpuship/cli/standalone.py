"""The one-file installer's command line. It needs only Python 3.10's standard library."""

import sys
from pathlib import Path

from gpuship import events
from gpuship.cli import flags
from gpuship.errors import ExitStatus, GpushipError, InputError
from gpuship.host.files import write_line
from gpuship.installer.install import install
from gpuship.records import codec
from gpuship.records.installed import Installed
from gpuship.records.text import human_size

_FLAGS = (*flags.OF_INSTALL, flags.JSON)


def main() -> None:
    parsed = _parse(sys.argv[1:])
    given = flags.Given(_FLAGS, parsed)
    try:
        flags.refuse_unusable_values(_FLAGS, parsed)
        with events.listening(_show):
            installed = install_as(given)
    except GpushipError as error:
        print(f"error: {error}", file=sys.stderr)
        if given[flags.JSON]:
            _print_json({"error": {"message": error.message, "remedy": error.remedy}})
        sys.exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED)
    if given[flags.JSON]:
        _print_json(installed)
    else:
        _print_in_any_encoding(summary(installed))


def install_as(given: flags.Given) -> Installed:
    """Also the body of `gpuship install`."""
    source = given[flags.FROM]
    into = given[flags.INTO]
    if source is None or into is None:
        raise InputError("Both --from and --into are needed.", "Run `gpuship install --from STORE/NAME --into DIR`.")
    return install(
        source,
        Path(into),
        given[flags.INSTALLED_VERSION],
        given[flags.CHANNEL],
        given[flags.MACHINE],
        given[flags.KEY],
        require_gpu=given[flags.REQUIRE_GPU],
    )


def summary(installed: Installed) -> str:
    what = f"{installed.name} {installed.version} ({installed.target})"
    if installed.changed:
        return f"{installed.reason}\nInstalled {what} in {installed.path}"
    return f"{installed.reason}\n{what} is up to date in {installed.path}"


def _parse(words: list[str]) -> dict[str, object]:
    parser = flags.Parser(
        prog="install.pyz",
        description="Installs the best build for this machine.",
        epilog="Only --key needs a package: cryptography.",
    )
    for flag in _FLAGS:
        flag.add_to(parser, required=flag in (flags.FROM, flags.INTO))
    if words[:1] == ["install"]:  # as it is written after `gpuship`
        words = words[1:]
    return parser.values_in(words)


def _show(event: events.Event) -> None:
    if isinstance(event, events.Note):
        write_line(event.text, sys.stderr)
    elif isinstance(event, events.Progress) and event.closed:
        write_line(f"{event.label}: {human_size(event.done)}", sys.stderr)


def _print_json(document: object) -> None:
    write_line(codec.dumps(document).decode().rstrip(), sys.stdout)


def _print_in_any_encoding(text: str) -> None:
    encoding = sys.stdout.encoding
    write_line(text.encode(encoding, "backslashreplace").decode(encoding), sys.stdout)
