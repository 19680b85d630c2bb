"""Naming a function without importing it, so that listing declarations is instant."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class Lazy:
    """A function or class, named as `module:attribute`, that is imported when it is called."""

    target: str

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Import the target and call it."""
        return resolve_name(self.target)(*arguments, **options)
