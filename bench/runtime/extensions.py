"""Declarations from outside: tasks, methods, data sets, metrics and experiments that a user's module adds.

Such a module lists them in `DECLARATIONS`. It is named by an entry point, or as a file in an environment variable. Both
reach the processes that a run starts, and neither lets a downloaded folder run code.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple, Protocol

from darkbench_adapters.errors import InputError

GROUP = "darkbench.extensions"
VARIABLE = "BENCH_EXTENSIONS"

_OUR_PACKAGES = ("bench", "darkbench_adapters")


class Named(Protocol):
    """Any declaration."""

    @property
    def name(self) -> str:
        """The name that users type."""


class _Extension(NamedTuple):
    code: str  # a hash of its source files
    declarations: Sequence[Any]


@cache
def _load(files: str) -> list[_Extension]:
    targets = [f"{point.module}:DECLARATIONS" for point in entry_points(group=GROUP)]
    targets += [f"{file}:DECLARATIONS" for file in files.split(os.pathsep) if file]
    if not targets:
        return []
    from darkbench_adapters.plugins.loading import locate

    return [_Extension(source.code, source.load()) for source in map(locate, targets)]


def _extensions() -> list[_Extension]:
    return _load(os.environ.get(VARIABLE, ""))


def with_extensions[Declaration: Named](
    kind: type[Declaration], built_in: Iterable[Declaration]
) -> dict[str, Declaration]:
    """Return the built-in declarations of one kind and then the extensions', by name."""
    by_name = {declaration.name: declaration for declaration in built_in}
    for extension in _extensions():
        for declaration in extension.declarations:
            if not isinstance(declaration, kind):
                continue
            if by_name.setdefault(declaration.name, declaration) is not declaration:
                raise InputError(
                    f"An extension declares the {kind.__name__} {declaration.name!r}, but that name is taken."
                )
    return by_name


def code_behind(*used: object) -> dict[str, list[str]]:
    """Return the settings that make a stage's key follow the code of any extension that these come from.

    They may be declarations, or adapters of a class that is not darkbench's.
    """
    has_outside_class = any(type(thing).__module__.partition(".")[0] not in _OUR_PACKAGES for thing in used)
    codes = [
        extension.code
        for extension in _extensions()
        if has_outside_class or any(thing is declared for thing in used for declared in extension.declarations)
    ]
    return {"extensions": codes} if codes else {}
