"""Markdown leaderboards, made from the records alone and the same byte for byte each time."""

from collections.abc import Sequence
from pathlib import Path

from adapters.errors import InputError
from bench.experiments.names import TITLES
from bench.experiments.records import Record, read_records, record_path
from bench.files import write_bytes
from bench.reports.grids import Cell, Grid, Link, to_markdown
from bench.reports.tables import measured_grid, reported_grids

_MARK = "<!-- Made by `bench leaderboard` from results/. Do not edit. -->"
_SCALES = ("paper", "small", "smoke")


def by_comparison(records: Sequence[Record]) -> list[list[Record]]:
    """Records that may be ranked together, each group in its table's order."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.comparison, []).append(record)
    return [
        sorted(group, key=lambda record: (record.kind != "retrained", record.kind, record.position, record.name))
        for group in groups.values()
    ]


def contact_sheet_path(record: Record) -> Path:
    """Below the results folder."""
    return record_path(record).with_name("contact-sheet.png")


def _page(table: str, groups: Sequence[Sequence[Record]], results: Path) -> str:
    parts = [f"{_MARK}\n\n# {table}: {TITLES[table]}\n"]
    for records in groups:
        parts.append(to_markdown(measured_grid(records, "../results"), level=2))
        # Pictures of real data sets are seldom free to publish.
        sheet = contact_sheet_path(records[0])
        if records[0].data.startswith("scenes") and (results / sheet).exists():
            parts.append(
                f"![Each synthesizer beside the dark footage that it imitates](../results/{sheet.as_posix()})\n"
            )
    return "\n".join([*parts, *(to_markdown(grid, level=2) for grid in reported_grids(table))])


def pages(out: Path) -> dict[Path, str]:
    results, folder = out / "results", out / "leaderboards"
    groups = by_comparison(read_records(results))
    if not groups:
        raise InputError(f"{results}: it holds no run records. `bench run` makes them.")
    groups.sort(
        key=lambda group: (_SCALES.index(group[0].scale), bool(group[0].overrides), group[0].data, group[0].comparison)
    )
    by_table = {table: own for table in TITLES if (own := [group for group in groups if group[0].table == table])}
    rows: list[list[Cell]] = [
        [
            Link(table, f"{table}.md"),
            TITLES[table],
            ", ".join(dict.fromkeys(f"{group[0].data} ({group[0].scale})" for group in own)),
        ]
        for table, own in by_table.items()
    ]
    index = to_markdown(Grid("Leaderboards", ["Table", "Shows", "Measured on"], rows), level=1)
    return {folder / "README.md": f"{_MARK}\n\n{index}"} | {
        folder / f"{table}.md": _page(table, own, results) for table, own in by_table.items()
    }


def _is_ours(path: Path) -> bool:
    return _MARK.encode() in path.read_bytes()[:200]


def stale_pages(out: Path) -> dict[Path, str | None]:
    """The pages that differ from what the records give, with their right text; None for one that should go."""
    wanted = pages(out)
    stale: dict[Path, str | None] = {
        path: text
        for path, text in wanted.items()
        if not path.exists() or path.read_bytes().replace(b"\r\n", b"\n") != text.encode()
    }
    return stale | {
        path: None for path in sorted((out / "leaderboards").glob("*.md")) if path not in wanted and _is_ours(path)
    }


def write_leaderboards(out: Path) -> list[Path]:
    stale = stale_pages(out)
    if foreign := [path for path in stale if path.exists() and not _is_ours(path)]:
        raise InputError(
            f"{foreign[0]} was not made by darkbench, so it is not overwritten. Move it, then run `bench leaderboard`."
        )
    for path, text in stale.items():
        path.unlink() if text is None else write_bytes(path, text.encode())
    return list(stale)
