"""Every command. Each imports its stage when it runs, so that the others start fast."""

from gpuship.cli import project_tasks, release_tasks, store_tasks, user_tasks
from gpuship.cli.command import Command

COMMANDS: dict[str, Command] = {
    each.name: each for module in (release_tasks, user_tasks, store_tasks, project_tasks) for each in module.TASKS
}
