"""A table as a declaration: its rows, and the stages whose scores fill them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bench import tasks
from bench.scoring.metrics import metric_of

if TYPE_CHECKING:
    from bench.data.coverage import Coverage
    from bench.records.record import Kind
    from bench.scoring.estimates import Scores
    from bench.stages.cache import Stage
    from bench.stages.run import Run
    from bench.synthesis.darkening import Darkening
    from bench.training.models import TrainedModel

PAPERS = ("lv", "cui", "lin", "ours")  # the synthesizers that the ELVIS paper compares
SYNTHESIZERS = (*PAPERS, "matched")

type Columns = Sequence[str] | Mapping[str, str]  # names of scores, or the score's name for each column's


class Trained(NamedTuple):
    """The model behind some cells, if it was trained here."""

    task: str
    model: TrainedModel[Any]
    saved: Callable[[], Stage[Path]]  # declares the stage of its saved folder


class Cells(NamedTuple):
    """Some columns of a row."""

    columns: Mapping[str, str]  # the score's name for each column's
    scores: Stage[Scores] | None
    why_not: str = ""  # where there is no stage
    submission: Stage[Path] | None = None  # results that only an evaluation server can score
    trained: Trained | None = None


class Row(NamedTuple):
    """One row of a table. Only rows of the kind "retrained" compete with each other."""

    name: str
    cells: Sequence[Cells]
    kind: Kind = "retrained"
    about: str = ""


class Figure(NamedTuple):
    """A figure of a table, which is drawn only when all of its rows are run."""

    stage: Stage[Path]
    rows: Sequence[str]


class Table(NamedTuple):
    """One experiment on one data set."""

    data: str
    about: str
    columns: Sequence[str]
    rows: Sequence[Row]
    sources: Sequence[Stage[Any]]  # the data that all rows share; rows on other data are never ranked with them
    coverage: Sequence[Callable[[], Coverage]]  # of each test set; asked once the rows are scored
    figures: Sequence[Figure] = ()


def _score_names(columns: Columns) -> Mapping[str, str]:
    return columns if isinstance(columns, Mapping) else {name: name for name in columns}


def cells(scores: Stage[Scores], columns: Columns) -> Cells:
    """Return the cells that one stage of scores fills."""
    return Cells(_score_names(columns), scores)


def no_cells(columns: Columns, why_not: str) -> Cells:
    """Return cells that stay empty, with the reason."""
    return Cells(_score_names(columns), None, why_not)


def scored[Data](
    run: Run,
    task: tasks.Task[Data],
    model: TrainedModel[Any],
    test: Stage[Data],
    columns: Columns,
    *,
    keep: int | None = None,
    darkening: Darkening | None = None,
    variant: str | None = None,
) -> list[Cells]:
    """Return the cells of a model's scores on a test set, with one stage for each network that the metrics need."""
    results = tasks.predictions(run, task, model, test, keep=keep, darkening=darkening)
    by_weights: dict[tuple[str, ...], dict[str, str]] = {}
    for column, score in _score_names(columns).items():
        by_weights.setdefault(metric_of(score).weights, {})[column] = score
    trained = trained_behind(run, task, model, test)
    return [
        Cells(names, tasks.scores(run, task, results, test, weights, variant), trained=trained)
        for weights, names in by_weights.items()
    ]


def trained_behind[Data](
    run: Run, task: tasks.Task[Data], model: TrainedModel[Any], test: Stage[Data]
) -> Trained | None:
    """Return what --save needs of a model, or None unless it was trained here in one piece."""
    if model.kind != "retrained" or model.parts:
        return None
    return Trained(task.name, model, lambda: tasks.saved_model(run, task, model, test))
