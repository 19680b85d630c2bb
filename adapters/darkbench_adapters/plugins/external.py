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


class ExternalModel(Struct, frozen=True):
    """A model whose results come as files."""

    version: ClassVar[int] = 1

    def build(self, classes: int) -> Module:
        """Raise PluginError, since there is no module to build."""
        raise PluginError("A command or a file of results cannot be part of another model.")


class Command(ExternalModel, frozen=True):
    """A program that reads a test set from one folder and writes its results into another."""

    kind: ClassVar[str] = "program"
    words: tuple[str, ...]  # {input} and {output} stand for two folders
    content: str  # a hash of the files that it names or depends on

    def run(self, source: Path, target: Path) -> None:
        """Run the program, with no shell. What it prints goes to standard error, as progress."""
        words = [word.replace("{input}", str(source)).replace("{output}", str(target)) for word in self.words]
        target.mkdir(parents=True, exist_ok=True)
        try:
            status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, env=clean_environment())
        except OSError as error:
            raise PluginError(f"{words[0]}: {error.strerror}.") from None
        if status:
            raise PluginError(f"The command {' '.join(self.words)} ended with status {status}.")


class ResultsFile(ExternalModel, frozen=True):
    """Results that were made beforehand."""

    kind: ClassVar[str] = "stored results"
    path: str  # a results file, or a folder of enhanced frames
    content: str  # its hash
