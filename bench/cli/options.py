"""Options that several commands share."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from bench.runtime.scales import DEFAULT_SCALE, SCALES, scale_named

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document, and nothing else.")]
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Assignments = Annotated[tuple[str, ...], Parameter(show_default=False)]


_SCALE_HELP = f"The size of models and schedules: {', '.join(SCALES)}."
_DATA_HELP = "A folder of data sets (or BENCH_DATA). Else the embedded data."
_DEVICE_HELP = "cpu, cuda, cuda:1 and so on. By default a GPU, if there is one."
_SET_HELP = "NAME=VALUE, such as finetune.steps=50. Several may follow."


@Parameter(name="*", group="Training")
@dataclass(frozen=True)
class Training:
    """The options of every command that may train a model."""

    scale: Annotated[str, Parameter(help=_SCALE_HELP)] = DEFAULT_SCALE.name
    data: Annotated[Path | None, Parameter(help=_DATA_HELP)] = None
    cache: Annotated[Path | None, Parameter(help="Where stages are kept (or BENCH_CACHE).")] = None
    device: Annotated[str | None, Parameter(help=_DEVICE_HELP)] = None
    overrides: Annotated[Assignments, Parameter(name="--set", help=_SET_HELP)] = ()
    weights: Annotated[Assignments, Parameter(help="NAME=FILE: a checkpoint of the authors'. Several may follow.")] = ()

    def __post_init__(self) -> None:
        scale_named(self.scale)  # a command that turns out to train nothing would never look at it

    def options(self) -> dict[str, Any]:
        """Return the options as `make_run` takes them."""
        return dict(vars(self))


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Output:
    """How tables are printed."""

    json: Json = False
    format: Annotated[Literal["table", "json", "csv", "markdown", "latex"], Parameter(help="How to print.")] = "table"

    @property
    def is_json(self) -> bool:
        """Whether JSON was asked for, in either way."""
        return self.json or self.format == "json"


DEFAULT_TRAINING = Training()
DEFAULT_OUTPUT = Output()


def print_json(value: Any) -> None:
    """Print one JSON document."""
    print(json.dumps(value, indent=1, allow_nan=False))


def with_repeated_options(words: Sequence[str]) -> list[str]:
    """Rewrite `--set a=1 b=2` as `--set a=1 --set b=2`, and `--weights` likewise.

    Only NAME=VALUE continues the list, so that an experiment's name may still follow it.
    """
    rewritten: list[str] = []
    for word in words:
        option = rewritten[-2] if len(rewritten) > 1 else None
        if option in ("--set", "--weights") and re.match(r"\w[\w.+-]*=", word):
            rewritten.append(option)
        rewritten.append(word)
    return rewritten
