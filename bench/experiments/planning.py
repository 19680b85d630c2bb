"""From declared tables to the rows and stages that a run needs. Nothing is trained here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bench.data.locations import check_data_root
from bench.data.overlap import refuse_overlap
from bench.experiments.experiment import Experiment
from bench.experiments.table import Cells, Figure, Row, Table
from bench.runtime import methods
from bench.scoring.metrics import metric_of
from bench.stages.cache import Stage
from bench.stages.run import Run
from darkbench_adapters.errors import InputError, unknown


class Planned(NamedTuple):
    """One row of a table, as it was declared for each seed."""

    experiment: Experiment
    table: Table  # as the first seed declared it
    position: int
    seeds: list[int]
    rows: Sequence[Row]  # one for each seed

    @property
    def name(self) -> str:
        """The row's name."""
        return self.rows[0].name

    @property
    def parts(self) -> list[Cells]:
        """The cells of all its seeds."""
        return [part for row in self.rows for part in row.cells]


def _declared_rows(run: Run, experiment: Experiment, seeds: list[int]) -> Iterator[Planned]:
    if experiment.judges_estimators:
        run = run.without_shared_training()
    tables_by_seed = [experiment.tables(replace(run, seed=seed)) for seed in seeds]
    for tables in zip(*tables_by_seed, strict=True):
        for column in tables[0].columns:
            metric_of(column)  # refuses a column whose direction nobody declared
        rows_by_seed = [table.rows for table in tables]
        for position, rows in enumerate(zip(*rows_by_seed, strict=True)):
            yield Planned(experiment, tables[0], position, seeds, rows)


def _check_named_rows(run: Run, declared: Sequence[Planned]) -> None:
    names = dict.fromkeys(row.name for row in declared)
    for name in run.rows:
        if name in names or methods.canonical_name(name) in names:
            continue
        if method := methods.find(name, run.scale):
            raise InputError(f"{name}: these tables have no row for its role, {method.role}.")
        raise unknown("row", name, [*names, *methods.plugin_names()])


def plan(run: Run, experiments: Sequence[Experiment], seed_count: int) -> list[Planned]:
    """Return the rows to run. Declaring a table checks its data, so every bad input shows before any training."""
    if seed_count < 1:
        raise InputError("--seeds must be at least 1.")
    check_data_root(run)
    seeds = list(range(run.seed, run.seed + seed_count))
    declared = [row for experiment in experiments for row in _declared_rows(run, experiment, seeds)]
    _check_named_rows(run, declared)
    chosen = [row for row in declared if run.wants_row(row.name)]
    if run.settings.overlap == "refuse":
        for scores in (part.scores for row in chosen for part in row.rows[0].cells if part.scores):
            refuse_overlap(scores)
    return chosen


def stages_of(rows: Sequence[Planned]) -> list[Stage[Any]]:
    """Return the last stages of the rows and of their figures."""
    scores = [stage for row in rows for part in row.parts for stage in (part.scores, part.submission) if stage]
    return scores + [figure.stage for figure, _ in figures_of(rows)]


def figures_of(rows: Sequence[Planned]) -> list[tuple[Figure, Planned]]:
    """Return the figures whose rows are all here, each with its first row."""
    tables = {id(row.table): row.table for row in rows}
    figures = []
    for table in tables.values():
        by_name = {row.name: row for row in rows if row.table is table}
        complete = [figure for figure in table.figures if figure.rows and by_name.keys() >= set(figure.rows)]
        figures += [(figure, by_name[figure.rows[0]]) for figure in complete]
    return figures
