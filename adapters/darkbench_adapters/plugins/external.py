"""Models that are not run in this interpreter: a command that exchanges files, or results that exist already."""

import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from darkbench_adapters.errors import PluginError
from darkbench_adapters.plugins.launchers import clean_environment

if TYPE_CHECKING:
    from torch.nn import Module


class _Elsewhere(Struct, frozen=True):
    version: ClassVar[int] = 1

    def build(self, classes: int) -> Module:
        raise PluginError("A command or a file of results cannot be part of another model.")


class Command(_Elsewhere, frozen=True):
    words: tuple[str, ...]  # {input} and {output} stand for two folders
    content: str  # a hash of the files that it names or depends on

    def run(self, source: Path, target: Path) -> None:
        """With no shell, so names stay names. What it prints is progress, not our result."""
        words = [word.replace("{input}", str(source)).replace("{output}", str(target)) for word in self.words]
        target.mkdir(parents=True, exist_ok=True)
        try:
            status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, env=clean_environment())
        except OSError as error:
            raise PluginError(f"{words[0]}: {error.strerror}.") from None
        if status:
            raise PluginError(f"The command {' '.join(self.words)} ended with status {status}.")


class ResultsFile(_Elsewhere, frozen=True):
    path: str  # a results file, or a folder of enhanced frames
    content: str
