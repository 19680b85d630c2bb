"""The tasks."""

from typing import Any

from bench.runtime.extensions import with_extensions
from bench.tasks.detection.task import DETECTION
from bench.tasks.enhancement.task import ENHANCEMENT
from bench.tasks.task import Task
from bench.tasks.vis.task import VIS
from darkbench_adapters.errors import InputError
from darkbench_adapters.method import Method

BUILT_IN: tuple[Task[Any], ...] = (VIS, DETECTION, ENHANCEMENT)


def task_of(method: Method) -> Task[Any]:
    """Return the task that a method solves, or raise InputError."""
    for task in with_extensions(Task, BUILT_IN).values():
        if task.role == method.role:
            return task
    raise InputError(f"{method.name}: its role is {method.role}, which is that of no task's models.")
