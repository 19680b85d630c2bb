"""The error for bad input, which is exit status 2, and that for a failing plug-in, which is 1."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, name or value from the user cannot be used. The message names it and the cause."""


class PluginError(RuntimeError):
    """A user's code failed, or gave something that its role does not allow."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Known: {', '.join(names)}.")
