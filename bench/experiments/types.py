"""A table as a declaration: its rows, and the stages whose scores fill them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bench.pipeline.cache import Stage
from bench.scoring.estimates import Scores

# Only "retrained" rows compete with each other.
Kind = Literal["retrained", "control", "rescored", "ready", "data"]


class Cells(NamedTuple):
    """Some columns of a row."""

    columns: Mapping[str, str]  # the column's name, and the score's
    scores: Stage[Scores] | None
    why_not: str = ""  # where there is no stage


class Row(NamedTuple):
    name: str
    cells: Sequence[Cells]
    kind: Kind = "retrained"
    about: str = ""
    submission: Stage[Path] | None = None  # results for an evaluation server


class Table(NamedTuple):
    name: str
    data: str
    about: str
    columns: Sequence[str]
    sources: Sequence[Stage[Any]]  # the data that all rows share; rows on other data are never ranked with them
    rows: Sequence[Row]


def cells(scores: Stage[Scores], names: Sequence[str], suffix: str = "") -> Cells:
    return Cells({name + suffix: name for name in names}, scores)
