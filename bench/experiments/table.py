"""A table as a declaration: its rows, and the stages whose scores fill them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from bench.data.coverage import Coverage
from bench.scoring.estimates import Scores
from bench.stages.cache import Stage

# Only "retrained" rows compete with each other.
Kind = Literal["retrained", "control", "rescored", "ready", "data"]

PAPERS = ("lv", "cui", "lin", "ours")
SYNTHESIZERS = (*PAPERS, "matched")
RELEASED = ("cui-released", "lin-released")


class Cells(NamedTuple):
    """Some columns of a row."""

    columns: Mapping[str, str]  # the column's name, and the score's
    scores: Stage[Scores] | None
    why_not: str = ""  # where there is no stage
    submission: Stage[Path] | None = None  # results that only an evaluation server can score


class Row(NamedTuple):
    name: str
    cells: Sequence[Cells]
    kind: Kind = "retrained"
    about: str = ""


class Figure(NamedTuple):
    stage: Stage[Path]
    rows: Sequence[str]  # it is drawn only when all of these are run


class Table(NamedTuple):
    name: str
    data: str
    about: str
    columns: Sequence[str]
    sources: Sequence[Stage[Any]]  # the data that all rows share; rows on other data are never ranked with them
    rows: Sequence[Row]
    coverage: Sequence[Callable[[], Coverage]]  # of each test set; asked once the rows are scored
    figures: Sequence[Figure] = ()


def cells(scores: Stage[Scores], names: Sequence[str]) -> Cells:
    return Cells({name: name for name in names}, scores)


def no_cells(names: Sequence[str], why_not: str) -> Cells:
    return Cells({name: name for name in names}, None, why_not)
