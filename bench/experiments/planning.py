"""From declared tables to the rows and stages that a run needs. Nothing is trained here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bench.data.overlap import refuse_overlap
from bench.experiments.table import Cells, Figure, Row, Table
from bench.runtime import methods
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown

Declare = Callable[[Run], list[Table]]


class Planned(NamedTuple):
    """One row, as it was declared for each seed."""

    table: Table
    position: int
    seeds: list[int]
    rows: Sequence[Row]

    @property
    def parts(self) -> list[Cells]:
        return [part for row in self.rows for part in row.cells]


def plan(run: Run, declarations: Sequence[Declare], seeds: int) -> list[Planned]:
    """Declaring a table finds and checks its data, so every bad input shows before any training."""
    if seeds < 1:
        raise InputError("--seeds must be at least 1.")
    numbers = list(range(run.seed, run.seed + seeds))
    planned = [
        Planned(tables[0], position, numbers, rows)
        for declare in declarations
        for tables in zip(*(declare(replace(run, seed=seed)) for seed in numbers), strict=True)
        for position, rows in enumerate(zip(*(table.rows for table in tables), strict=True))
    ]
    declared = dict.fromkeys(own.rows[0].name for own in planned)
    if strangers := [name for name in run.rows if name not in declared]:
        if guest := methods.guest(strangers[0]):
            raise InputError(f"{guest.name}: these tables have no row for its role, {guest.role}.")
        raise unknown("row", strangers[0], [*declared, *methods.guest_names()])
    chosen = [own for own in planned if not run.rows or own.rows[0].name in run.rows]
    if run.settings.overlap == "refuse":
        for scores in (part.scores for row in chosen for part in row.rows[0].cells if part.scores):
            refuse_overlap(scores)
    return chosen


def stages_of(rows: Sequence[Planned]) -> list[Stage[Any]]:
    scores = [stage for row in rows for part in row.parts for stage in (part.scores, part.submission) if stage]
    return scores + [figure.stage for figure, _ in figures_of(rows)]


def figures_of(rows: Sequence[Planned]) -> list[tuple[Figure, Planned]]:
    """Those whose rows are all here, each with one of them."""
    by_table: dict[int, dict[str, Planned]] = {}
    for planned in rows:
        by_table.setdefault(id(planned.table), {})[planned.rows[0].name] = planned
    return [
        (figure, own[figure.rows[0]])
        for own in by_table.values()
        for figure in next(iter(own.values())).table.figures
        if figure.rows and own.keys() >= set(figure.rows)
    ]
