"""The tasks that look after a store."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.cli.command import Reply, command, whole_number
from gpuship.cli.release_tasks import CONFIG, Text
from gpuship.cli.terminal import Terminal
from gpuship.errors import InputError
from gpuship.records.settings import PublishSettings
from gpuship.records.text import check_segment, check_version

if TYPE_CHECKING:
    from gpuship.store.product import Product


@command
def promote(
    terminal: Terminal, version: str, channel: str = "stable", config: str = CONFIG, to: Text = None, json: bool = False
) -> Reply:
    """Move a channel to a version, if its evidence meets the channel's `require`."""
    from gpuship.publish import channels

    product, settings = _product(config, to, None)
    moved = channels.promote(
        product, check_version(version), check_segment("channel", channel), settings.require.get(channel, ())
    )
    return Reply(moved, lambda: terminal.say(f"The channel {channel} of {product.name} is now {moved.version}."))


@command
def rollback(
    terminal: Terminal,
    channel: str = "latest",
    config: str = CONFIG,
    to: Text = None,
    name: Text = None,
    json: bool = False,
) -> Reply:
    """Move a channel back to the version that it named before."""
    from gpuship.publish import channels

    product, _ = _product(config, to, name)
    moved = channels.rollback(product, check_segment("channel", channel))
    return Reply(
        moved, lambda: terminal.say(f"The channel {channel} is back at {moved.version}, from {moved.previous}.")
    )


@command
def verify(
    terminal: Terminal,
    config: str = CONFIG,
    to: Text = None,
    name: Text = None,
    version: Text = None,
    key: Text = None,
    json: bool = False,
) -> Reply:
    """Read a store, and report what is missing or altered."""
    from gpuship.installer.install import read_public_key
    from gpuship.publish.verify import verify as read_all

    product, _ = _product(config, to, name)
    result = read_all(product, version and check_version(version), None if key is None else read_public_key(key))

    def show() -> None:
        for finding in result.findings:
            terminal.finding(finding)
        state = f"{len(result.findings)} faults" if result.findings else "all sound"
        terminal.say(f"{product.address()}: {len(result.versions)} versions, {result.packs} packs, {state}.")

    return Reply(result, show, int(bool(result.findings)))


@command
def gc(
    terminal: Terminal,
    keep: Text = None,
    config: str = CONFIG,
    to: Text = None,
    name: Text = None,
    dry_run: bool = False,
    json: bool = False,
) -> Reply:
    """Remove old versions and unused packs, but never what a channel names."""
    from gpuship.publish.gc import collect

    count = whole_number("--keep", keep, 0)
    if count is None:
        raise InputError("gc needs --keep.", "Run `gpuship gc --keep 5 --dry-run` to see what that would remove.")
    result = collect(_product(config, to, name)[0], count, dry_run=dry_run)
    return Reply(result, lambda: terminal.say(f"{'Would remove' if dry_run else 'Removed'} {len(result.files)} files."))


def _product(config: str, to: Text, name: Text) -> tuple["Product", PublishSettings]:
    """With both --to and --name, no config is needed."""
    from gpuship.matrix.config import load_config
    from gpuship.matrix.planner import publish_settings
    from gpuship.store import locate, open_store
    from gpuship.store.product import Product

    if to and name and not Path(config).exists():
        settings = PublishSettings(locate(to, Path.cwd()))
    else:
        loaded = load_config(Path(config))
        name, settings = name or loaded.config.name, publish_settings(loaded, to)
    return Product(open_store(settings.to, unsafe_writes=settings.unsafe_writes), check_segment("name", name)), settings


TASKS = (promote, rollback, verify, gc)
