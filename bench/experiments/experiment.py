"""The declaration of an experiment."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from bench.data.coverage import Coverage
    from bench.experiments.table import Table
    from bench.stages.run import Run

type Chart = Literal["bars", "sweep", "heat map"]


class FigureKind(NamedTuple):
    """A figure that an experiment draws beside its records, as NAME.png."""

    name: str
    caption: str
    shows_footage: bool = False  # and real footage is seldom free to publish
    shows_only_test_data: bool = False  # and none of the training data


class Experiment(NamedTuple):
    """What `bench run NAME` runs, and how its leaderboard page is laid out."""

    name: str
    topic: str  # the heading that it stands under in the leaderboards' index
    title: str
    question: str  # what its tables answer
    tables: Callable[[Run], Sequence[Table]]  # one for each data set; declaring them trains nothing
    chart: Chart = "bars"
    figures: Sequence[FigureKind] = ()
    export: Callable[[Run, Path], Coverage] | None = None  # writes its test input into a folder, without labels
    judges_estimators: bool = False  # so each seed trains its own, where seeds would otherwise share one
    compares: bool = False  # it is run by `bench compare`, which names its rows, and not by `bench run`
