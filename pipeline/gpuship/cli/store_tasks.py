"""The tasks that look after a store."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpuship.cli import flags
from gpuship.cli.command import Reply, command
from gpuship.cli.flags import Given
from gpuship.cli.terminal import Terminal
from gpuship.errors import ExitStatus, InputError
from gpuship.records.text import check_segment, check_version

if TYPE_CHECKING:
    from gpuship.publish.faults import Unchecked
    from gpuship.publish.verify import Verified
    from gpuship.records.settings import PublishSettings
    from gpuship.store.product import Product


@command(flags.PROMOTED_VERSION, flags.PROMOTED_CHANNEL, flags.CONFIG, flags.TO)
def promote(terminal: Terminal, given: Given) -> Reply:
    """Move a channel to a version, if its evidence meets the channel's `require`."""
    from gpuship.publish import channels

    product, settings = _open_product(given)
    version = check_version(given[flags.PROMOTED_VERSION])
    channel = check_segment("channel", given[flags.PROMOTED_CHANNEL])
    if channel.lower() == "none":
        raise InputError("The name `none` stands for no channel.", "Name the channel to move, such as latest.")
    with _followed_by_github(product, settings, channel):
        moved = channels.promote(product, version, channel, settings.require.get(channel, ()))
    return Reply(moved, lambda: terminal.say(f"The channel {channel} of {product.name} is now {moved.version}."))


@command(flags.ROLLED_BACK_CHANNEL, *flags.OF_A_STORE)
def rollback(terminal: Terminal, given: Given) -> Reply:
    """Move a channel back to the version that it named before."""
    from gpuship.publish import channels

    product, settings = _open_product(given)
    channel = check_segment("channel", given[flags.ROLLED_BACK_CHANNEL])
    with _followed_by_github(product, settings, channel):
        moved = channels.rollback(product, channel)
    summary = f"The channel {channel} is back at {moved.version}, from {moved.previous}."
    return Reply(moved, lambda: terminal.say(summary))


@command(*flags.OF_A_STORE, flags.VERSION, flags.KEY)
def verify(terminal: Terminal, given: Given) -> Reply:
    """Read a store, and report what is missing or altered."""
    from gpuship.installer.install import read_public_key
    from gpuship.publish.verify import verify as read_all
    from gpuship.release.uncommitted import first_few

    product, _ = _open_product(given)
    version = given[flags.VERSION]
    if version:
        version = check_version(version)
    public_key = None
    if key := given[flags.KEY]:
        public_key = read_public_key(key)
    result = read_all(product, version, public_key)

    def show() -> None:
        for finding in result.findings:
            terminal.finding(finding)
        for reason, files in _by_reason(result.unchecked).items():
            terminal.say(("not checked: ", "yellow"), f"{first_few(files)}: {reason}.")
        terminal.say(f"{product.address()}: {len(result.versions)} versions, {result.packs} packs, {_state(result)}.")

    return Reply(result, show, ExitStatus.FAULT if result.findings else ExitStatus.DONE)


@command(flags.KEEP, *flags.OF_A_STORE, flags.DRY_RUN)
def gc(terminal: Terminal, given: Given) -> Reply:
    """Remove old versions and unused packs, but never what a channel names."""
    from gpuship.publish.gc import collect

    keep = given[flags.KEEP]
    if keep is None:
        raise InputError("gc needs --keep.", "Run `gpuship gc --keep 5 --dry-run` to see what that would remove.")
    product, _ = _open_product(given)
    result = collect(product, keep, dry_run=given[flags.DRY_RUN])
    verb = "Would remove" if given[flags.DRY_RUN] else "Removed"
    return Reply(result, lambda: terminal.say(f"{verb} {len(result.files)} files."))


def _followed_by_github(product: "Product", settings: "PublishSettings", channel: str) -> AbstractContextManager[None]:
    from gpuship.records.settings import LATEST

    if settings.github is None or channel != LATEST:
        return nullcontext()
    from gpuship.publish.github.standing import following_latest

    return following_latest(settings.github, product)


def _by_reason(unchecked: Sequence["Unchecked"]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for each in unchecked:
        files.setdefault(each.reason, []).append(each.file)
    return files


def _state(result: "Verified") -> str:
    if not result.findings and not result.unchecked:
        return "all sound"
    state = f"{len(result.findings)} faults"
    if result.unchecked:
        state += f", {len(result.unchecked)} files not checked"
    return state


def _open_product(given: Given) -> tuple["Product", "PublishSettings"]:
    """With both --to and --name, no config is needed."""
    from gpuship.matrix.config import load_config
    from gpuship.matrix.planner import publish_settings
    from gpuship.records.settings import PublishSettings
    from gpuship.store import locate, open_store
    from gpuship.store.product import Product

    config = Path(given[flags.CONFIG])
    to = given[flags.TO]
    name = given[flags.NAME]
    if to and name and not config.exists():
        settings = PublishSettings(locate(to, Path.cwd()))
    else:
        loaded = load_config(config)
        name = name or loaded.config.name
        settings = publish_settings(loaded, to)
        if name != loaded.config.name:  # the repository is the config's product's
            settings = replace(settings, github=None)
    store = open_store(settings.to, unsafe_writes=settings.unsafe_writes)
    return Product(store, check_segment("name", name)), settings


TASKS = (promote, rollback, verify, gc)
