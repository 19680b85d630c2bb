"""Declarations from outside: tasks, methods, data sets, metrics and experiments that a user's module adds.

Such a module lists them in `DECLARATIONS`. It is named by an entry point, or as a file in an environment variable. Both
reach the processes that a run starts, and neither lets a downloaded folder run code.
"""

import os
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Protocol

from darkbench_adapters.errors import InputError

GROUP = "darkbench.extensions"
VARIABLE = "BENCH_EXTENSIONS"


class Named(Protocol):
    """Any declaration."""

    @property
    def name(self) -> str:
        """The name that users type."""


@cache
def _load(files: str) -> list[Any]:
    targets = [f"{point.module}:DECLARATIONS" for point in entry_points(group=GROUP)]
    targets += [f"{file}:DECLARATIONS" for file in files.split(os.pathsep) if file]
    if not targets:
        return []
    from darkbench_adapters.plugins.loading import locate

    return [declaration for target in targets for declaration in locate(target).load()]


def with_extensions[Declaration: Named](
    kind: type[Declaration], built_in: Iterable[Declaration]
) -> dict[str, Declaration]:
    """Return the built-in declarations of one kind and then the extensions', by name."""
    by_name = {declaration.name: declaration for declaration in built_in}
    for declaration in _load(os.environ.get(VARIABLE, "")):
        if isinstance(declaration, kind):
            name = declaration.name
            if by_name.setdefault(name, declaration) is not declaration:
                raise InputError(f"An extension declares the {kind.__name__} {name!r}, but that name is taken.")
    return by_name
