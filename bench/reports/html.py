"""All leaderboards as one page that needs no other file."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from pathlib import Path

from bench.reports.boards import Board, Leaderboard
from bench.reports.grids import Cell, Grid, Link, numeric_columns, one_line
from bench.reports.tables import reported_grids

_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 80rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
h2 { border-top: 2px solid #222; padding-top: 1rem; margin-top: 3rem } nav a { margin-right: 1rem }
.wide, pre { overflow-x: auto } table { border-collapse: collapse; margin-bottom: 1rem } img { max-width: 100% }
caption { text-align: left; font-weight: 600; white-space: nowrap } figure, details { margin: 1rem 0 }
 small, li { color: #555 }
td, th { padding: .2rem .6rem; border-bottom: 1px solid #ddd; white-space: pre; text-align: left }
td[data-value] { text-align: right } td small { display: block }
th button { all: unset; cursor: pointer } th button:focus-visible { outline: 2px solid }
th[aria-sort=ascending]::after { content: " ▲" } th[aria-sort=descending]::after { content: " ▼" }
"""
_SORTING = """
document.querySelectorAll("th").forEach(head => head.addEventListener("click", () => {
  const body = head.closest("table").tBodies[0], sign = head.ariaSort === "descending" ? 1 : -1;
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  body.append(...[...body.rows].sort((...rows) => {
    const [a, b] = rows.map(row => row.cells[head.cellIndex]), [x, y] = [a.dataset.value, b.dataset.value];
    if (x === undefined) return sign * a.textContent.localeCompare(b.textContent);
    return x === "" || y === "" ? (x === "") - (y === "") : sign * (x - y);
  }));
}));
"""


def _text(text: str) -> str:
    return escape(one_line(text))


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return f"<td>{_text(cell)}</td>"
    if isinstance(cell, Link):
        return f'<td><a href="{escape(cell.target)}">{_text(cell.text)}</a></td>'
    number, *uncertainty = cell.parts()
    content = f"<b>{number}</b>" if cell.bold else number
    if uncertainty:
        content += f"<small>{' '.join(uncertainty)}</small>"
    sort_key = "" if cell.number is None else f"{cell.number:.6g}"
    return f'<td data-value="{sort_key}">{content}</td>'


def _column_head(name: str, *, numeric: bool) -> str:
    side = "right" if numeric else "left"
    return f'<th style="text-align:{side}"><button>{_text(name)}</button></th>'


def _notes(notes: Sequence[str]) -> str:
    items = "".join(f"<li>{_text(note)}</li>" for note in notes)
    return f"<ul>{items}</ul>" if notes else ""


def _table(grid: Grid) -> str:
    columns = zip(grid.columns, numeric_columns(grid), strict=True)
    head = "".join(_column_head(name, numeric=numeric) for name, numeric in columns)
    body = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in grid.rows)
    caption = f"<caption>{_text(grid.title)}</caption>"
    table = f"<table>{caption}<thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"
    return f'<div class="wide">{table}</div>{_notes(grid.notes)}'


def _image(content: bytes, media_type: str, caption: str) -> str:
    source = f"data:{media_type};base64,{b64encode(content).decode()}"
    return f'<figure><img alt="{_text(caption)}" src="{source}"><figcaption>{_text(caption)}</figcaption></figure>'


def _board(board: Board, results: Path) -> list[str]:
    """Return the elements that show one comparison."""
    elements = [f"<h3>{_text(board.grid.title)}</h3>", *map(_table, board.grids_by_kind), _notes(board.grid.notes)]
    elements += map(_table, board.verdicts)
    if board.chart:
        elements.append(_image(board.chart.encode(), "image/svg+xml", "The same as a chart"))
    for figure in board.figures:
        elements.append(_image((results / figure.path).read_bytes(), "image/png", figure.caption))
    commands = "\n".join(_text(record.command) for record in board.records)
    elements.append(f"<details><summary>The command for each row</summary><pre>{commands}</pre></details>")
    return elements


def report(leaderboards: Sequence[Leaderboard], results: Path, mark: str, legend: str) -> str:
    """Return the HTML page of these leaderboards. `mark` is the comment that shows the file to be generated."""
    names = [_text(leaderboard.name) for leaderboard in leaderboards]
    links = " ".join(f'<a href="#{name}">{name}</a>' for name in names)
    elements = [
        f'<!doctype html>\n<!-- {mark} -->\n<html lang="en"><meta charset="utf-8"><title>darkbench</title>',
        f'<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><style>{_STYLE}</style>',
        f"<h1>darkbench</h1><p>{_text(legend)} Click a column's name to sort by it.</p>",
        f"<nav>{links}</nav>",
    ]
    for name, leaderboard in zip(names, leaderboards, strict=True):
        elements.append(f'<h2 id="{name}">{name}: {_text(leaderboard.title)}</h2>')
        elements.append(f"<p>{_text(leaderboard.question)}</p>")
        for board in leaderboard.boards:
            elements += _board(board, results)
        elements += map(_table, reported_grids(leaderboard.name))
    elements.append(f"<script>{_SORTING}</script></html>\n")
    return "\n".join(elements)
