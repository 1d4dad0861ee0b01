"""Applies a source's patches, with `git apply`."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from gpuship.build import git, patch_text
from gpuship.errors import ConfigError
from gpuship.host import environment
from gpuship.work import process

# Within a repository git would pass over files, and with the user's settings it would change their whitespace.
_NO_REPOSITORY_OR_SETTINGS = {
    "GIT_DIR": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}
_MOST_LINES_SHOWN = 8


@dataclass(frozen=True)
class Patch:
    name: str  # as the config has it
    text: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text).hexdigest()

    @property
    def possible_names(self) -> set[str]:
        """Of the files that it touches, however many leading folders are dropped."""
        changes = patch_text.changes_in(self.text)
        return {name for change in changes for level in range(change.depth + 1) for name in change.names(level)}


def read_patch(name: str, config: Path) -> Patch:
    try:
        text = patch_text.decoded((config.parent / name).read_bytes())
    except OSError as error:
        remedy = f"Check `patches` in {config}. A patch's path starts from the config's folder."
        raise ConfigError(f"The patch {name} cannot be read: {error.strerror}.", remedy) from error
    if not patch_text.changes_in(text):
        remedy = "Make it with `git diff`, `git format-patch` or `diff -u`."
        raise ConfigError(f"The patch {name} holds no unified diff.", remedy)
    return Patch(name, text)


def apply_patch(patch: Patch, folder: Path) -> None:
    level = patch_text.level_of(patch.text, folder)
    text = patch_text.with_existing_names(patch.text, level, folder)
    flags = [f"-p{level}"]
    if not patch_text.has_context(text):
        flags.append("--unidiff-zero")
    # First as it is, since it may change line endings on purpose.
    if _git_apply(text, flags, folder).status == 0:
        return
    text = patch_text.with_line_endings_of_files(text, level, folder)
    result = _git_apply(text, flags, folder)
    if result.status == 0:
        return
    if _git_apply(text, [*flags, "--reverse", "--check"], folder).status == 0:
        raise ConfigError(
            f"The patch {patch.name} does not apply: the source already has its changes.",
            "Remove it from `patches`. If it was made the wrong way round, make it again from old to new.",
        )
    raise ConfigError(
        f"The patch {patch.name} does not apply to the source.\n{_reasons(result.output)}",
        "Make it again against this version of the source, with the patches before it applied.",
    )


def _git_apply(text: bytes, flags: list[str], folder: Path) -> process.Result:
    """It changes all of the files, or none."""
    command = [git.program("`patches`"), "-c", f"core.attributesFile={os.devnull}", "apply", "--whitespace=nowarn"]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "patch")
        file.write_bytes(text)
        return process.run(
            [*command, *flags, file], cwd=folder, env=environment.for_builds() | _NO_REPOSITORY_OR_SETTINGS
        )


def _reasons(output: str) -> str:
    lines = [line.removeprefix("error: ") for line in output.splitlines() if not line.startswith("warning: ")]
    return "\n".join(f"  {line}" for line in lines[:_MOST_LINES_SHOWN])
