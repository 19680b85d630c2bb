"""What a leaderboard shows of one comparison, whatever its format."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from bench.experiments.figures.drawing import KINDS
from bench.experiments.names import TITLES
from bench.records.record import Record, record_path
from bench.records.verdicts import by_comparison
from bench.reports.charts import chart
from bench.reports.grids import Cell, Grid, Link, Value
from bench.reports.tables import direction, measured_grid

_SCALES = ("paper", "small", "smoke")
_APART = {
    "control": "Controls",
    "ready": "Trained elsewhere, and run here",
    "rescored": "Rescored, from given weights or results",
    "data": "Data sets",
}


class Board(NamedTuple):
    records: Sequence[Record]
    whole: Grid  # all rows together, with the title and the notes
    parts: list[Grid]  # the ranked rows, then each other kind
    chart: str | None
    figures: list[tuple[Path, str]]  # below the results folder, with captions

    @property
    def slug(self) -> str:
        return "-".join(record_path(self.records[0]).parts[:2])


def _board(records: Sequence[Record], results: Path) -> Board:
    first, metric = records[0], records[0].columns[0]

    def merit(record: Record) -> float:
        return -float("inf") if (value := record.metrics.get(metric)) is None else direction(metric) * value

    rivals = [record for record in records if record.kind == "retrained"]
    records = [*sorted(rivals, key=lambda record: -merit(record)), *records[len(rivals) :]]
    whole, parts = measured_grid(records), []
    versions = sorted({record.environment.packages.get("darkbench", "?") for record in records})
    whole = whole._replace(notes=[*whole.notes, f"Measured with darkbench {' and '.join(versions)}."])
    for kind in dict.fromkeys(record.kind for record in records):
        rows: list[list[Cell]] = []
        for record, (_, _, *values) in zip(records, whole.rows, strict=True):
            if record.kind == kind:
                place = 1 + sum(merit(other) > merit(record) for other in rivals)
                rank = [Value(None if record.metrics.get(metric) is None else place, 0)] * (kind == "retrained")
                link = Link(record.name, f"../results/{quote(record_path(record).as_posix())}")
                rows.append([*rank, link, *values, Value(record.seconds / 60)])
        title = _APART.get(kind, f"Retrained here, ranked by {metric}")
        parts.append(Grid(title, [*["rank"] * (kind == "retrained"), "row", *first.columns, "minutes"], rows))
    figures = [
        (path, kind.caption)
        for name, kind in KINDS.items()
        if (results / (path := record_path(first).with_name(f"{name}.png"))).exists()
        and (not kind.shows_footage or _is_embedded(records))
    ]
    return Board(records, whole, parts, chart(records), figures)


def _is_embedded(records: Sequence[Record]) -> bool:
    """Real data sets are named by a fingerprint of their content; the embedded ones by how they are made."""
    if records[0].table == "nod":  # whose picture shows only the test images
        return records[0].data.startswith("scenes-night")
    return not any("fingerprint" in step.settings for record in records for step in record.stages)


def boards(records: Sequence[Record], results: Path) -> dict[str, list[Board]]:
    """By table."""
    groups = sorted(
        by_comparison(records),
        key=lambda own: (
            _SCALES.index(own[0].scale),
            bool(own[0].overrides),
            own[0].data,
            -len(own[0].seeds),
            own[0].comparison,
        ),
    )
    return {
        table: own
        for table in TITLES
        if (own := [_board(group, results) for group in groups if group[0].table == table])
    }
