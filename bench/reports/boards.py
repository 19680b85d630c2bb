"""What the leaderboards show, whatever their format: one for each experiment, with a board for each comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from bench.experiments.catalogue import all_experiments
from bench.experiments.experiment import Experiment, FigureKind
from bench.records.record import Record, read_records, record_path
from bench.records.verdicts import by_comparison, is_ranked, merit
from bench.reports.charts import chart
from bench.reports.evidence import most_telling_first
from bench.reports.grids import Cell, Grid, Link, Value
from bench.reports.names import shown_name
from bench.reports.paper import usual_label
from bench.reports.tables import measured_grid
from bench.reports.verdict_tables import verdict_grids

_UNRANKED_TITLES = {
    "control": "Controls",
    "ready": "Trained elsewhere, and run here",
    "rescored": "Rescored, from given weights or results",
    "data": "Data sets",
}


class Figure(NamedTuple):
    """A picture that lies beside a comparison's records."""

    path: Path  # below the results folder
    caption: str


class Board(NamedTuple):
    """One comparison: rows that were measured on the same data, with the same scale, seeds and settings."""

    records: Sequence[Record]
    grid: Grid  # all rows together, with the title and the notes
    grids_by_kind: list[Grid]  # the ranked rows, then each other kind
    verdicts: list[Grid]  # one, or none
    chart: str | None  # SVG
    figures: list[Figure]

    @property
    def chart_file(self) -> str:
        """Where its chart lies below the leaderboards folder. No other board has the same."""
        return f"charts/{'-'.join(record_path(self.records[0]).parts[:2])}.svg"


class Leaderboard(NamedTuple):
    """All the comparisons of one experiment."""

    name: str
    title: str
    question: str
    topic: str  # its heading in the index
    boards: list[Board]  # the most telling first

    @property
    def measured_on(self) -> str:
        """Each data set and scale that it has, in words."""
        first_records = [board.records[0] for board in self.boards]
        return ", ".join(dict.fromkeys(f"{record.data} ({record.scale})" for record in first_records))


def by_topic(leaderboards: Sequence[Leaderboard]) -> dict[str, list[Leaderboard]]:
    """Return the leaderboards under each heading of the index."""
    topics: dict[str, list[Leaderboard]] = {}
    for leaderboard in leaderboards:
        topics.setdefault(leaderboard.topic, []).append(leaderboard)
    return topics


def _rank(record: Record, rivals: Sequence[Record], column: str) -> int | None:
    """Return a row's place among its rivals, or None if it has no score. Equal scores share a place."""
    if record.metrics.get(column) is None:
        return None
    return 1 + sum(merit(rival, column) > merit(record, column) for rival in rivals)


def _grids_by_kind(records: Sequence[Record], grid: Grid) -> list[Grid]:
    """Split a comparison's grid by the kind of row, and add ranks, links to the records, and minutes."""
    columns = records[0].columns
    rivals = [record for record in records if is_ranked(record)]
    rows_by_kind: dict[str, list[list[Cell]]] = {}
    for record, (_name, _kind, *scores) in zip(records, grid.rows, strict=True):
        link = Link(shown_name(record.name), f"../results/{quote(record_path(record).as_posix())}")
        row: list[Cell] = [link, *scores, Value(record.seconds / 60)]
        if is_ranked(record):
            row.insert(0, Value(_rank(record, rivals, columns[0]), decimals=0))
        rows_by_kind.setdefault(record.kind, []).append(row)
    grids = []
    for kind, rows in rows_by_kind.items():
        if kind in _UNRANKED_TITLES:
            grids.append(Grid(_UNRANKED_TITLES[kind], ["row", *columns, "minutes"], rows))
        else:
            grids.append(Grid(f"Retrained here, ranked by {columns[0]}", ["rank", "row", *columns, "minutes"], rows))
    return grids


def _shows_real_footage(kind: FigureKind, records: Sequence[Record]) -> bool:
    if not kind.shows_footage:
        return False
    if kind.shows_only_test_data:
        return not records[0].data.startswith("scenes")  # the embedded sets
    # Real data sets are named by a fingerprint of their content, and the embedded ones by how they are made.
    return any("fingerprint" in stage.settings for record in records for stage in record.stages)


def _figures(experiment: Experiment, records: Sequence[Record], results: Path) -> list[Figure]:
    """Return the figures that were drawn for a comparison, but for those of real footage: it is seldom free."""
    figures = []
    for kind in experiment.figures:
        path = record_path(records[0]).with_name(f"{kind.name}.png")
        if (results / path).exists() and not _shows_real_footage(kind, records):
            figures.append(Figure(path, kind.caption))
    return figures


def _board(experiment: Experiment, records: Sequence[Record], results: Path, label: str) -> Board:
    first_column = records[0].columns[0]
    ranked = sorted(filter(is_ranked, records), key=lambda record: -merit(record, first_column))
    records = [*ranked, *(record for record in records if not is_ranked(record))]
    versions = sorted({record.environment.packages.get("darkbench", "?") for record in records})
    grid = measured_grid(records, label)
    grid = grid._replace(notes=[*grid.notes, f"Measured with darkbench {' and '.join(versions)}."])
    figures = _figures(experiment, records, results)
    by_kind = _grids_by_kind(records, grid)
    return Board(records, grid, by_kind, verdict_grids(records), chart(records, experiment.chart), figures)


def _boards(experiment: Experiment, comparisons: Sequence[Sequence[Record]], results: Path) -> list[Board]:
    boards = []
    labels = set()
    for records in comparisons:
        label = usual_label(records[0])
        if label in labels:  # the same table and data, with other seeds or settings
            label += f"-{records[0].comparison[:8]}"
        labels.add(label)
        boards.append(_board(experiment, records, results, label))
    return boards


def read_leaderboards(results: Path) -> list[Leaderboard]:
    """Return a leaderboard for each experiment that has records in the results folder, in the index's order."""
    experiments = all_experiments()
    comparisons = sorted(by_comparison(read_records(results, experiments)), key=most_telling_first)
    leaderboards = []
    for name, experiment in experiments.items():
        boards = _boards(experiment, [records for records in comparisons if records[0].table == name], results)
        if boards:
            leaderboards.append(Leaderboard(name, experiment.title, experiment.question, experiment.topic, boards))
    return leaderboards
