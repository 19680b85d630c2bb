"""One table type, and its forms: terminal, Markdown, LaTeX and CSV. In each, text stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

Format = Literal["table", "json", "csv", "markdown", "latex"]


class Value(NamedTuple):
    number: float | None
    decimals: int = 1
    interval: Sequence[float] | None = None
    spread: float | None = None  # between seeds
    bold: bool = False

    def shown_interval(self) -> Sequence[float] | None:
        """Return the interval, unless it has no width: in older records that shows too little data."""
        if self.interval is None or math.isclose(*self.interval, rel_tol=1e-9, abs_tol=1e-9):
            return None
        return self.interval

    def parts(self) -> list[str]:
        """Return the number, its spread between seeds and its interval as text, where it has them."""
        if self.number is None:
            return ["n/a"]
        parts = [f"{self.number:.{self.decimals}f}"]
        if self.spread is not None:
            parts.append(f"±{self.spread:.{self.decimals}f}")
        if interval := self.shown_interval():
            parts.append(f"[{interval[0]:.{self.decimals}f}, {interval[1]:.{self.decimals}f}]")
        return parts


class Link(NamedTuple):
    text: str
    target: str


Cell = str | Value | Link


class Grid(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()


def decimals(metric: str) -> int:
    if metric in ("samples", "Min", "Max", "frames_per_s"):
        return 0
    if metric.startswith(("AP", "AR", "FID", "FD_", "Mean", "kept")):
        return 1
    return 2 if metric == "PSNR" else 3


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def _plain(cell: str | Link) -> str:
    return one_line(cell if isinstance(cell, str) else cell.text)


def is_numeric(grid: Grid, column: int) -> bool:
    return any(isinstance(row[column], Value) for row in grid.rows)


def markdown_text(text: str) -> str:
    # An underscore between letters or digits means nothing in Markdown.
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", r"\\\g<0>", one_line(text))


def to_markdown(grid: Grid, level: int = 3) -> str:
    def cell_text(cell: Cell) -> str:
        if isinstance(cell, Value):
            first, *rest = cell.parts()
            return " ".join([f"**{first}**" if cell.bold else first, *(f"<sub>{part}</sub>" for part in rest)])
        return markdown_text(cell) if isinstance(cell, str) else f"[{markdown_text(cell.text)}]({cell.target})"

    rule = ["---:" if is_numeric(grid, column) else "---" for column in range(len(grid.columns))]
    lines = [list(map(markdown_text, grid.columns)), rule, *(list(map(cell_text, row)) for row in grid.rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines if grid.rows)
    notes = "\n".join(f"- {markdown_text(note)}" for note in grid.notes)
    return "\n\n".join(filter(None, [f"{'#' * level} {markdown_text(grid.title)}", table, notes])) + "\n"


_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after a line break they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def to_latex(grid: Grid) -> str:
    """Needs the booktabs and graphicx packages."""

    def text(words: str) -> str:
        return one_line(words).translate(str.maketrans(_LATEX))

    def cell_text(cell: Cell) -> str:
        if not isinstance(cell, Value):
            return text(_plain(cell))
        first, *rest = map(text, cell.parts())
        lines = [rf"\textbf{{{first}}}" if cell.bold else first, *(rf"\scriptsize {part}" for part in rest)]
        return r"\begin{tabular}[t]{@{}r@{}}" + r"\\[-3pt]".join(lines) + r"\end{tabular}" if rest else lines[0]

    alignment = "".join("r" if is_numeric(grid, column) else "l" for column in range(len(grid.columns)))
    head, *body = (" & ".join(map(cell_text, row)) + r" \\" for row in [grid.columns, *grid.rows])
    caption = rf"\caption{{{text(' '.join([grid.title + '.', *grid.notes]))}}}"
    rows = [r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", *rows, r"\end{tabular}}"]
    return "\n".join([r"\begin{table}", r"\centering", caption, _SHRINK_TO_FIT, *tabular, r"\end{table}"]) + "\n"


def to_csv(grids: Sequence[Grid]) -> str:
    """One line a number, unrounded, so that all tables fit one file."""

    def text(cell: str | Link) -> str:
        words = _plain(cell)
        return f"'{words}" if words.lstrip()[:1] in ("=", "+", "-", "@") else words  # or a spreadsheet would run it

    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["table", "row", "column", "value", "low", "high", "seed_spread"])
    for grid in grids:
        for name, *cells in grid.rows:
            for column, cell in zip(grid.columns[1:], cells, strict=True):
                if isinstance(cell, Value) and not isinstance(name, Value):
                    numbers = cell.number, *(cell.shown_interval() or (None, None)), cell.spread
                    writer.writerow([text(grid.title), text(name), text(column), *numbers])
    return out.getvalue()


def print_grids(grids: Sequence[Grid], form: Format = "table") -> None:
    if form != "table":
        print(
            to_csv(grids) if form == "csv" else "\n".join(map(to_markdown if form == "markdown" else to_latex, grids)),
            end="",
        )
        return
    from rich import box
    from rich.console import Console
    from rich.measure import Measurement
    from rich.table import Table
    from rich.text import Text

    def cell_text(cell: Cell, separator: str) -> Text:
        if not isinstance(cell, Value):
            return Text(_plain(cell))
        first, *rest = cell.parts()
        return Text.assemble((first, "bold" if cell.bold else ""), *((separator + part, "dim") for part in rest))

    console = Console()
    for grid in grids:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for column, name in enumerate(grid.columns):
            table.add_column(
                Text(one_line(name)), justify="right" if is_numeric(grid, column) else "left", overflow="fold"
            )
        for row in grid.rows:
            table.add_row(*(cell_text(cell, "\n" if len(grid.columns) > 4 else " ") for cell in row))
        console.print(Text(one_line(grid.title), "bold"), soft_wrap=True)
        # A number is never cut or folded: a table of them that is too wide runs past the edge instead.
        needed = Measurement.get(console, console.options.update_width(10_000), table).maximum
        wide = any(is_numeric(grid, column) for column in range(len(grid.columns))) or not console.is_terminal
        if grid.rows:
            Console(width=max(console.width, needed) if wide else console.width).print(table)
        for note in grid.notes:
            console.print(Text(one_line(note), "dim"), soft_wrap=True)
        console.print()
