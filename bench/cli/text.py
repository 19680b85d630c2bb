"""Printing, and naming files, where the locale or the terminal knows only ASCII."""

import codecs
import io
import os
import sys

_ERROR_HANDLER = "darkbench-ascii"
_IN_ASCII = {"\N{PLUS-MINUS SIGN}": "+-", "\N{MULTIPLICATION SIGN}": "x", "\N{HORIZONTAL ELLIPSIS}": "..."}


def _spell_in_ascii(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    return _IN_ASCII.get(character) or character.encode("ascii", "backslashreplace").decode(), error.start + 1


def tolerate_any_character() -> None:
    """Make standard output and error spell out a character that their encoding lacks, instead of failing."""
    codecs.register_error(_ERROR_HANDLER, _spell_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_ERROR_HANDLER)


def restart_in_utf8() -> None:
    """Start this program again in Python's UTF-8 mode, if the locale is ASCII.

    Python could otherwise not open a file with an accent in its name, and the mode can be chosen only at its start.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
