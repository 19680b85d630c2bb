"""One table type, and its forms: terminal, Markdown, LaTeX and CSV. In each, text stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

Format = Literal["table", "json", "csv", "markdown", "latex"]
_WIDEST_PIPED_TEXT = 160
_MANY_COLUMNS = 4


def shown_interval(interval: Sequence[float] | None) -> Sequence[float] | None:
    """Return the interval, or None if it has no width: older records stored such ones for too little data."""
    if interval is None or math.isclose(*interval, rel_tol=1e-9, abs_tol=1e-9):
        return None
    return interval


class Value(NamedTuple):
    """A cell that holds a number, with its uncertainty where that is known."""

    number: float | None
    decimals: int = 1
    interval: Sequence[float] | None = None
    spread: float | None = None  # the standard deviation between seeds
    bold: bool = False

    def parts(self) -> list[str]:
        """Return the number, its spread between seeds and its interval as text, where it has them."""
        if self.number is None:
            return ["n/a"]
        parts = [f"{self.number:.{self.decimals}f}"]
        if self.spread is not None:
            parts.append(f"±{self.spread:.{self.decimals}f}")
        if interval := shown_interval(self.interval):
            parts.append(f"[{interval[0]:.{self.decimals}f}, {interval[1]:.{self.decimals}f}]")
        return parts


class Link(NamedTuple):
    """A cell that links to a file. Formats without links show only its text."""

    text: str
    target: str


class Name(NamedTuple):
    """A cell that people read as `text`, and that is `key` in CSV, as it is in records and JSON."""

    text: str
    key: str


Cell = str | Value | Link | Name


class Grid(NamedTuple):
    """A table to show, in any format: a title, the names of the columns, rows of cells, and notes below."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    latex: str = ""  # its own form for a paper, if it has one


def one_line(text: str) -> str:
    """Return the text with a space in place of each run of line breaks and control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text)


def plain_text(cell: str | Link | Name) -> str:
    """Return the text of a cell that is no number, on one line."""
    return one_line(cell if isinstance(cell, str) else cell.text)


def numeric_columns(grid: Grid) -> list[bool]:
    """Return, for each column, whether it holds a number and so is aligned to the right."""
    return [any(isinstance(row[column], Value) for row in grid.rows) for column in range(len(grid.columns))]


def markdown_text(text: str) -> str:
    """Return the text on one line, with all that Markdown would interpret escaped."""
    # An underscore between letters or digits means nothing in Markdown.
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", r"\\\g<0>", one_line(text))


def _markdown_cell(cell: Cell) -> str:
    if isinstance(cell, str | Name):
        return markdown_text(plain_text(cell))
    if isinstance(cell, Link):
        return f"[{markdown_text(cell.text)}]({cell.target})"
    number, *uncertainty = cell.parts()
    if cell.bold:
        number = f"**{number}**"
    return " ".join([number, *(f"<sub>{part}</sub>" for part in uncertainty)])


def to_markdown(grid: Grid, level: int = 3) -> str:
    """Return a grid as Markdown: a heading of this level, the table if it has rows, and the notes as a list."""
    blocks = [f"{'#' * level} {markdown_text(grid.title)}"]
    if grid.rows:
        head = [markdown_text(name) for name in grid.columns]
        rule = ["---:" if numeric else "---" for numeric in numeric_columns(grid)]
        body = [list(map(_markdown_cell, row)) for row in grid.rows]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in [head, rule, *body]))
    if grid.notes:
        blocks.append("\n".join(f"- {markdown_text(note)}" for note in grid.notes))
    return "\n\n".join(blocks) + "\n"


_LATEX_ESCAPES = {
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


def latex_text(text: str) -> str:
    """Return the text on one line, with all that LaTeX would interpret escaped."""
    return re.sub("-(?=-)", "-{}", one_line(text).translate(str.maketrans(_LATEX_ESCAPES)))


def latex_prose(text: str) -> str:
    """Return escaped text whose paths and other long names may break at the end of a line."""
    return re.sub(r"(/|\\_)(?=\w)", r"\1\\allowbreak{}", latex_text(text))


def _latex_cell(cell: Cell) -> str:
    if not isinstance(cell, Value):
        return latex_text(plain_text(cell))
    number, *uncertainty = map(latex_text, cell.parts())
    if cell.bold:
        number = rf"\textbf{{{number}}}"
    if not uncertainty:
        return number
    lines = [number, *(rf"\scriptsize {part}" for part in uncertainty)]
    return r"\begin{tabular}[t]{@{}r@{}}" + r"\\[-3pt]".join(lines) + r"\end{tabular}"


def _latex_row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_latex_cell, cells)) + r" \\"


def latex_float(
    alignment: str, lines: Sequence[str], caption: str, *, label: str = "", is_wide: bool = False, footnote: str = ""
) -> str:
    """Return a table around the lines of its head and body. A wide one spans both columns of an article."""
    environment = "table*" if is_wide else "table"
    parts = [
        rf"\begin{{{environment}}}[tp]",
        r"\centering\sloppy",
        rf"\caption{{{caption}}}",
        rf"\label{{{label}}}" if label else "",
        r"\smallskip\small\setlength{\tabcolsep}{4pt}",
        _SHRINK_TO_FIT,
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *lines,
        r"\bottomrule",
        r"\end{tabular}}",  # the second brace closes the resizebox
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {footnote}}}" if footnote else "",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(filter(None, parts)) + "\n"


def to_latex(grid: Grid) -> str:
    """Return a grid as a LaTeX table, with its notes in the caption. It needs the booktabs and graphicx packages."""
    if grid.latex:
        return grid.latex
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(grid))
    lines = [_latex_row(grid.columns), r"\midrule", *map(_latex_row, grid.rows)]
    caption = latex_prose(" ".join([f"{grid.title}.", *grid.notes]))
    return latex_float(alignment, lines, caption, is_wide=len(grid.columns) > _MANY_COLUMNS)


def _csv_text(cell: str | Link | Name) -> str:
    text = plain_text(cell.key if isinstance(cell, Name) else cell)
    looks_like_formula = text.lstrip().startswith(("=", "+", "-", "@"))  # which a spreadsheet would run
    return f"'{text}" if looks_like_formula else text


def to_csv(grids: Sequence[Grid]) -> str:
    """Return the grids' numbers as CSV, unrounded and one to a line, so that all tables fit one file."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["table", "row", "column", "value", "low", "high", "seed_spread"])
    for grid in grids:
        for row_name, *cells in grid.rows:
            for column, cell in zip(grid.columns[1:], cells, strict=True):
                if isinstance(cell, Value) and not isinstance(row_name, Value):
                    labels = map(_csv_text, (grid.title, row_name, column))
                    low, high = shown_interval(cell.interval) or (None, None)
                    writer.writerow([*labels, cell.number, low, high, cell.spread])
    return output.getvalue()


def _terminal_cell(cell: Cell, separator: str) -> Text:
    from rich.text import Text

    if not isinstance(cell, Value):
        return Text(plain_text(cell))
    number, *uncertainty = cell.parts()
    dimmed = [(separator + part, "dim") for part in uncertainty]
    return Text.assemble((number, "bold" if cell.bold else ""), *dimmed)


def _terminal_table(grid: Grid) -> Table:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, numeric in zip(grid.columns, numeric_columns(grid), strict=True):
        table.add_column(Text(one_line(name)), justify="right" if numeric else "left", overflow="fold")
    separator = "\n" if len(grid.columns) > _MANY_COLUMNS else " "  # an interval goes below its number
    for row in grid.rows:
        table.add_row(*(_terminal_cell(cell, separator) for cell in row))
    return table


def _print_to_terminal(grid: Grid) -> None:
    from rich.console import Console
    from rich.measure import Measurement
    from rich.text import Text

    console = Console()
    console.print(Text(one_line(grid.title), "bold"), soft_wrap=True)
    if grid.rows:
        table = _terminal_table(grid)
        width = console.width
        # A number is never cut or folded: a table of them that is too wide runs past the edge instead.
        natural_width = Measurement.get(console, console.options.update_width(10_000), table).maximum
        if any(numeric_columns(grid)):
            width = max(width, natural_width)
        elif not console.is_terminal:
            width = max(width, min(natural_width, _WIDEST_PIPED_TEXT))
        Console(width=width).print(table)
    for note in grid.notes:
        console.print(Text(one_line(note), "dim"), soft_wrap=True)
    console.print()


def print_grids(grids: Sequence[Grid], form: Format = "table") -> None:
    """Print grids as terminal tables, CSV, Markdown or LaTeX. For JSON, callers print their data instead."""
    if form == "table":
        for grid in grids:
            _print_to_terminal(grid)
    elif form == "csv":
        print(to_csv(grids), end="")
    else:
        convert = to_markdown if form == "markdown" else to_latex
        print("\n".join(convert(grid) for grid in grids), end="")
