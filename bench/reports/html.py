"""All leaderboards as one page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from bench.experiments.names import TITLES
from bench.reports.boards import Board
from bench.reports.grids import Cell, Grid, Value, is_numeric, one_line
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


def _text(words: str) -> str:
    return escape(one_line(words))


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return f"<td>{_text(cell)}</td>"
    if not isinstance(cell, Value):
        return f'<td><a href="{escape(cell.target)}">{_text(cell.text)}</a></td>'
    first, *rest = cell.parts()
    shown = (f"<b>{first}</b>" if cell.bold else first) + (f"<small>{' '.join(rest)}</small>" if rest else "")
    return f'<td data-value="{"" if cell.number is None else f"{cell.number:.6g}"}">{shown}</td>'


def _table(grid: Grid) -> str:
    sides = ["right" if is_numeric(grid, column) else "left" for column in range(len(grid.columns))]
    head = "".join(
        f'<th style="text-align:{side}"><button>{_text(name)}</button></th>'
        for side, name in zip(sides, grid.columns, strict=True)
    )
    body = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in grid.rows)
    table = (
        f"<table><caption>{_text(grid.title)}</caption><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"
    )
    return f'<div class="wide">{table}</div>{_list(grid.notes)}'


def _list(notes: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{_text(note)}</li>' for note in notes)}</ul>" if notes else ""


def _image(content: bytes, kind: str, caption: str) -> str:
    source = f"data:image/{kind};base64,{b64encode(content).decode()}"
    return f'<figure><img alt="{_text(caption)}" src="{source}"><figcaption>{_text(caption)}</figcaption></figure>'


def report(by_table: Mapping[str, Sequence[Board]], results: Path, mark: str, legend: str) -> str:
    parts = [
        f'<!doctype html>\n<!-- {mark} -->\n<html lang="en"><meta charset="utf-8"><title>darkbench</title>',
        f'<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><style>{_STYLE}</style>',
        f"<h1>darkbench</h1><p>{_text(legend)} Click a column's name to sort by it.</p>",
        "<nav>" + " ".join(f'<a href="#{table}">{table}</a>' for table in by_table) + "</nav>",
    ]
    for table, boards in by_table.items():
        parts.append(f'<h2 id="{table}">{table}: {_text(TITLES[table])}</h2>')
        for board in boards:
            parts += [f"<h3>{_text(board.whole.title)}</h3>", *map(_table, board.parts), _list(board.whole.notes)]
            parts += [_image(board.chart.encode(), "svg+xml", "The same as a chart")] if board.chart else []
            parts += [_image((results / path).read_bytes(), "png", caption) for path, caption in board.figures]
            commands = "\n".join(_text(record.command) for record in board.records)
            parts.append(f"<details><summary>The command for each row</summary><pre>{commands}</pre></details>")
        parts += map(_table, reported_grids(table))
    return "\n".join([*parts, f"<script>{_SORTING}</script></html>\n"])
