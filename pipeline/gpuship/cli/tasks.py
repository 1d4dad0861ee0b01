"""The collection of all tasks. Each imports its stage when it runs, so that the others start fast."""

from invoke.collection import Collection

from gpuship.cli import project_tasks, release_tasks, store_tasks, user_tasks


def collection() -> Collection:
    tasks = Collection()
    for module in (release_tasks, user_tasks, store_tasks, project_tasks):
        for task in module.TASKS:
            tasks.add_task(task)
    return tasks
