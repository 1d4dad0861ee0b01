"""Every command. Each imports its stage when it runs, so that the others start fast."""

from gpuship.cli import project_tasks, release_tasks, store_tasks, upkeep_tasks, user_tasks

_IN_ORDER = (*release_tasks.TASKS, *user_tasks.TASKS, *store_tasks.TASKS, *project_tasks.TASKS, *upkeep_tasks.TASKS)
COMMANDS = {command.name: command for command in _IN_ORDER}
