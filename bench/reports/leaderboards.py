"""The leaderboards folder, made from the results alone and the same byte for byte each time."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from bench.reports import html
from bench.reports.boards import Board, Leaderboard, read_leaderboards
from bench.reports.grids import Cell, Grid, Link, markdown_text, one_line, to_csv, to_latex, to_markdown
from bench.reports.tables import reported_grids
from bench.runtime.files import write_bytes
from darkbench_adapters.errors import InputError

_MARK = "Made by `bench leaderboard` from results/. Do not edit."
_LEGEND = (
    "Only retrained rows of one table, data set, scale and set of seeds are ranked together. A rank orders the means; "
    "only a verdict or bold type marks a difference beyond doubt. Minutes are those of every stage behind a row, "
    "shared ones included."
)


def _section(board: Board) -> list[str]:
    """Return the Markdown blocks that show one comparison."""
    blocks = [f"## {markdown_text(board.grid.title)}\n", *map(to_markdown, board.grids_by_kind)]
    blocks.append("".join(f"- {markdown_text(note)}\n" for note in board.grid.notes))
    blocks += map(to_markdown, board.verdicts)
    if board.chart:
        blocks.append(f"![The same as a chart](charts/{quote(board.slug)}.svg)\n")
    for figure in board.figures:
        blocks.append(f"![{figure.caption}](../results/{quote(figure.path.as_posix())})\n")
    commands = "".join(f"    {one_line(record.command)}\n" for record in board.records)
    blocks.append(f"<details><summary>The command for each row</summary>\n\n{commands}\n</details>\n")
    return blocks


def _markdown_page(leaderboard: Leaderboard) -> str:
    heading = markdown_text(f"{leaderboard.name}: {leaderboard.title}")
    blocks = [f"<!-- {_MARK} -->\n\n# {heading}\n", f"{markdown_text(leaderboard.question)}\n"]
    for board in leaderboard.boards:
        blocks += _section(board)
    blocks += [to_markdown(grid, level=2) for grid in reported_grids(leaderboard.name)]
    return "\n".join(blocks)


def _latex_page(leaderboard: Leaderboard) -> str:
    return "\n".join([f"% {_MARK}", *(to_latex(board.grid) for board in leaderboard.boards)])


def _index_row(leaderboard: Leaderboard) -> list[Cell]:
    name = leaderboard.name
    first_records = [board.records[0] for board in leaderboard.boards]
    measured_on = dict.fromkeys(f"{record.data} ({record.scale})" for record in first_records)
    return [Link(name, f"{name}.md"), leaderboard.title, ", ".join(measured_on), Link("LaTeX", f"latex/{name}.tex")]


def _index(leaderboards: Sequence[Leaderboard]) -> str:
    rows_by_topic: dict[str, list[list[Cell]]] = {}
    for leaderboard in leaderboards:
        rows_by_topic.setdefault(leaderboard.topic, []).append(_index_row(leaderboard))
    blocks = [
        f"<!-- {_MARK} -->\n\n# Leaderboards\n\n{_LEGEND}\n\nAll in one file: [HTML](report.html), [CSV](scores.csv).\n"
    ]
    for topic, rows in rows_by_topic.items():
        blocks.append(to_markdown(Grid(topic, ["Table", "Shows", "Measured on", "For a paper"], rows), level=2))
    return "\n".join(blocks)


def _csv_grid(board: Board) -> Grid:
    # A title alone does not tell apart two runs that differ in their settings or data.
    return board.grid._replace(title=f"{board.grid.title} ({board.records[0].comparison[:8]})")


def pages(out: Path) -> dict[Path, str]:
    """Return the text of every file that belongs in `out`/leaderboards, made from the records in `out`/results."""
    results = out / "results"
    leaderboards = read_leaderboards(results)
    if not leaderboards:
        raise InputError(f"{results}: it holds no run records. `bench run` makes them.")
    boards = [board for leaderboard in leaderboards for board in leaderboard.boards]
    texts = {
        "README.md": _index(leaderboards),
        "report.html": html.report(leaderboards, results, _MARK, _LEGEND),
        "scores.csv": to_csv([_csv_grid(board) for board in boards]),
    }
    for leaderboard in leaderboards:
        texts[f"{leaderboard.name}.md"] = _markdown_page(leaderboard)
        texts[f"latex/{leaderboard.name}.tex"] = _latex_page(leaderboard)
    for board in boards:
        if board.chart:
            texts[f"charts/{board.slug}.svg"] = f"<!-- {_MARK} -->\n{board.chart}"
    return {out / "leaderboards" / name: text for name, text in texts.items()}


def _is_generated(path: Path) -> bool:
    """Return whether darkbench wrote this file, and so may replace or remove it."""
    with path.open("rb") as file:
        start = file.read(200)
    csv_header = to_csv([]).strip().encode()  # CSV has no comments to hold the mark
    return _MARK.encode() in start or (path.name == "scores.csv" and start.startswith(csv_header))


def _holds(path: Path, text: str) -> bool:
    """Return whether a file exists and holds this text, with either kind of line ending."""
    return path.exists() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode()


def stale_pages(out: Path) -> dict[Path, str | None]:
    """Return the files that differ from what the records give, with their right text, or None if they should go."""
    wanted = pages(out)
    stale: dict[Path, str | None] = {path: text for path, text in wanted.items() if not _holds(path, text)}
    folder = out / "leaderboards"
    present = [*folder.glob("*.md"), *folder.glob("latex/*.tex"), *folder.glob("charts/*.svg")]
    for path in sorted(present):
        if path not in wanted and not path.name.startswith(".") and _is_generated(path):
            stale[path] = None
    return stale


def write_leaderboards(out: Path) -> list[Path]:
    """Bring `out`/leaderboards up to date, and return the files that were written or removed."""
    stale = stale_pages(out)
    for path in stale:
        if path.exists() and not _is_generated(path):
            raise InputError(
                f"{path} was not made by darkbench, so it is not overwritten. Move it, then run `bench leaderboard`."
            )
    for path, text in stale.items():
        if text is None:
            path.unlink(missing_ok=True)
        else:
            write_bytes(path, text.encode())
    return list(stale)
