"""Naming a function without importing it, so that listing declarations is instant."""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Lazy(NamedTuple):
    """A function or class, named as `module:attribute`, that is imported when it is called."""

    target: str

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return resolve_name(self.target)(*arguments, **options)
