"""Options that several commands share."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document, and nothing else.")]
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Assignments = Annotated[tuple[str, ...], Parameter(show_default=False)]


@Parameter(name="*", group="Training")
@dataclass(frozen=True)
class Training:
    scale: Annotated[Literal["smoke", "small", "paper"], Parameter(help="The size of models and schedules.")] = "small"
    data: Annotated[Path | None, Parameter(help="A folder of data sets (or BENCH_DATA). Else the embedded data.")] = (
        None
    )
    cache: Annotated[Path | None, Parameter(help="Where stages are kept (or BENCH_CACHE).")] = None
    device: Annotated[str | None, Parameter(help="cpu, cuda, cuda:1 and so on. By default a GPU, if there is one.")] = (
        None
    )
    overrides: Annotated[
        Assignments, Parameter(name="--set", help="NAME=VALUE, such as finetune.steps=50. Several may follow.")
    ] = ()
    weights: Annotated[Assignments, Parameter(help="NAME=FILE: a checkpoint of the authors'. Several may follow.")] = ()

    def options(self) -> dict[str, Any]:
        return dict(vars(self))


@Parameter(name="*", group="Output")
@dataclass(frozen=True)
class Output:
    json: Json = False
    format: Annotated[Literal["table", "json", "csv", "markdown", "latex"], Parameter(help="How to print.")] = "table"

    @property
    def is_json(self) -> bool:
        return self.json or self.format == "json"


DEFAULT_TRAINING, DEFAULT_OUTPUT = Training(), Output()


def print_json(value: Any) -> None:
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
