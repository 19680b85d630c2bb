"""The leaderboards folder, made from the results alone and the same byte for byte each time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from bench.experiments.names import TASKS, TITLES
from bench.records.record import read_records
from bench.reports import html
from bench.reports.boards import Board, boards
from bench.reports.grids import Cell, Grid, Link, markdown_text, one_line, to_csv, to_latex, to_markdown
from bench.reports.tables import reported_grids
from bench.runtime.files import write_bytes
from darkbench_adapters.errors import InputError

_MARK = "Made by `bench leaderboard` from results/. Do not edit."
_LEGEND = (
    "Only retrained rows of one table, data set, scale and set of seeds are ranked together. A rank orders the means; "
    "only bold marks a difference beyond doubt. Minutes are those of every stage behind a row, shared ones included."
)


def _page(table: str, own: Sequence[Board]) -> str:
    parts = [f"<!-- {_MARK} -->\n\n# {table}: {TITLES[table]}\n"]
    for board in own:
        parts += [f"## {markdown_text(board.whole.title)}\n", *map(to_markdown, board.parts)]
        parts.append("".join(f"- {markdown_text(note)}\n" for note in board.whole.notes))
        parts += [f"![The same as a chart](charts/{quote(board.slug)}.svg)\n"] if board.chart else []
        parts += [f"![{caption}](../results/{quote(path.as_posix())})\n" for path, caption in board.figures]
        commands = "".join(f"    {one_line(record.command)}\n" for record in board.records)
        parts.append(f"<details><summary>The command for each row</summary>\n\n{commands}\n</details>\n")
    return "\n".join([*parts, *(to_markdown(grid, level=2) for grid in reported_grids(table))])


def _index(by_table: Mapping[str, Sequence[Board]]) -> str:
    def line(table: str) -> list[Cell]:
        measured = dict.fromkeys(f"{own.records[0].data} ({own.records[0].scale})" for own in by_table[table])
        return [Link(table, f"{table}.md"), TITLES[table], ", ".join(measured), Link("LaTeX", f"latex/{table}.tex")]

    grids = [
        Grid(task, ["Table", "Shows", "Measured on", "For a paper"], [line(own) for own in tables if own in by_table])
        for task, tables in TASKS.items()
    ]
    head = (
        f"<!-- {_MARK} -->\n\n# Leaderboards\n\n{_LEGEND}\n\nAll in one file: [HTML](report.html), [CSV](scores.csv).\n"
    )
    return "\n".join([head, *(to_markdown(grid, level=2) for grid in grids if grid.rows)])


def pages(out: Path) -> dict[Path, str]:
    results, folder = out / "results", out / "leaderboards"
    if not (by_table := boards(read_records(results), results)):
        raise InputError(f"{results}: it holds no run records. `bench run` makes them.")
    every = [board for own in by_table.values() for board in own]
    # A title alone does not tell apart two runs that differ in their settings or data.
    named = [own.whole._replace(title=f"{own.whole.title} ({own.records[0].comparison[:8]})") for own in every]
    made = {
        "README.md": _index(by_table),
        "report.html": html.report(by_table, results, _MARK, _LEGEND),
        "scores.csv": to_csv(named),
    }
    for table, own in by_table.items():
        made[f"{table}.md"] = _page(table, own)
        made[f"latex/{table}.tex"] = "\n".join([f"% {_MARK}", *(to_latex(board.whole) for board in own)])
    made |= {f"charts/{board.slug}.svg": f"<!-- {_MARK} -->\n{board.chart}" for board in every if board.chart}
    return {folder / name: text for name, text in made.items()}


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(200)
    return _MARK.encode() in start or (path.name == "scores.csv" and start.startswith(to_csv([]).strip().encode()))


def stale_pages(out: Path) -> dict[Path, str | None]:
    """The files that differ from what the records give, with their right text; None for one that should go."""
    wanted = pages(out)
    stale: dict[Path, str | None] = {
        path: text
        for path, text in wanted.items()
        if not path.exists() or path.read_bytes().replace(b"\r\n", b"\n") != text.encode()
    }
    present = (
        path for pattern in ("*.md", "latex/*.tex", "charts/*.svg") for path in (out / "leaderboards").glob(pattern)
    )
    return stale | {
        path: None for path in sorted(present) if path not in wanted and path.name[0] != "." and _is_ours(path)
    }


def write_leaderboards(out: Path) -> list[Path]:
    stale = stale_pages(out)
    if foreign := [path for path in stale if path.exists() and not _is_ours(path)]:
        raise InputError(
            f"{foreign[0]} was not made by darkbench, so it is not overwritten. Move it, then run `bench leaderboard`."
        )
    for path, text in stale.items():
        path.unlink(missing_ok=True) if text is None else write_bytes(path, text.encode())
    return list(stale)
