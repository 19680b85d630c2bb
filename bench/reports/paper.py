"""A comparison as LaTeX that can go into a paper as it is, and the bibliography that it cites."""

import re
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import batched, groupby
from math import ceil

from bench.experiments.catalogue import all_experiments
from bench.records.record import Record
from bench.reports.grids import Cell, Grid, Value, latex_float, latex_prose, latex_text
from bench.reports.names import Published, data_sets_named_in, methods_named_in, published_method
from bench.scoring.metrics import HIGHER, LOWER, metric_of

_FITS_ONE_COLUMN = 3  # columns of scores, in a two-column article
_FITS_THE_PAGE = 6
_ARROWS = {HIGHER: r"\,$\uparrow$", LOWER: r"\,$\downarrow$"}
_HEADINGS = {"control": "Controls", "ready": "Trained elsewhere", "rescored": "From given weights or results"}
_SIZES = {"APs": "S", "APm": "M", "APl": "L"}


def _cited(work: Published) -> str:
    citation = rf"~\cite{{{','.join(work.keys)}}}" if work.keys else ""
    return latex_text(work.title) + citation


def _column_head(column: str) -> str:
    """Return a column's name as papers print it, such as AP with the subscript 50, and the way that is better."""
    metric = metric_of(column)
    if found := re.fullmatch(r"(A[PR])(\d*|[sml])(?:_(\w+))?", column):
        name, number, qualifier = found.groups()
        subscript = ", ".join(filter(None, [_SIZES.get(name + number, number), qualifier]))
        head = rf"{name}\textsubscript{{{subscript.replace('_', '-')}}}" if subscript else name
    else:
        head = latex_text(column.replace("_per_", "/").replace("_", " "))
    return head + _ARROWS.get(metric.better, "")


def _score(cell: Cell) -> str:
    """Return a score with its deviation between seeds, or with its interval if there is one seed."""
    assert isinstance(cell, Value)
    number, *uncertainty = (latex_text(part).replace("-", "$-$") for part in cell.parts())
    if cell.bold:
        number = rf"\textbf{{{number}}}"
    return rf"{number}\,{{\scriptsize {uncertainty[0]}}}" if uncertainty else number


def _body(records: Sequence[Record], grid: Grid, columns: Sequence[str]) -> list[str]:
    """Return the lines of a table's rows, with a rule and a heading before each kind that is not ranked."""
    lines = []
    for kind, rows in groupby(zip(records, grid.rows, strict=True), key=lambda row: row[0].kind):
        lines.append(r"\midrule")
        if kind in _HEADINGS:
            lines.append(rf"\multicolumn{{{1 + len(columns)}}}{{@{{}}l}}{{\emph{{{_HEADINGS[kind]}}}}} \\")
        for record, cells in rows:
            scores = [_score(cells[grid.columns.index(column)]) for column in columns]
            lines.append(" & ".join([_cited(published_method(record.name)), *scores]) + r" \\")
    return lines


def _for_print(note: str) -> str:
    """Return a note without its advice on darkbench's options, and with the paper's name for its synthesizer."""
    sentences = [sentence for sentence in re.split(r"(?<=\.) ", note) if "--set" not in sentence]
    return latex_prose(" ".join(sentences).replace("ours (ELVIS)", "ELVIS").replace("`", ""))


def _credits(records: Sequence[Record]) -> str:
    """Return the sentence that cites the data sets, and the methods that no row cites."""
    stages = [stage for record in records for stage in record.stages]
    data_sets = data_sets_named_in([records[0].data, *(stage.label for stage in stages if stage.kind == "data")])
    in_rows = {key for record in records for key in published_method(record.name).keys}
    methods = methods_named_in(stage.label for stage in stages if stage.kind in ("train", "predict"))
    works = [*data_sets, *(method for method in methods if not in_rows.issuperset(method.keys))]
    return f"It uses {', '.join(map(_cited, works))}." if works else ""


def _uncertainty(records: Sequence[Record], grid: Grid) -> str:
    seed_count = len(records[0].seeds)
    if seed_count == 1:
        sentence = r"One seed, with 95\% intervals over the test set."
    else:
        sentence = rf"Means of {seed_count} seeds, $\pm$ their standard deviation."
    if any(isinstance(cell, Value) and cell.bold for row in grid.rows for cell in row):
        return rf"{sentence} Bold marks a method that beats every other retrained one, in paired tests at 95\%."
    return f"{sentence} No method is shown to beat all others, so none is bold."


def _row_notes(records: Sequence[Record]) -> str:
    notes = [f"{published_method(record.name).title}: {record.about}." for record in records if record.about]
    return " ".join(map(_for_print, notes))


def usual_label(record: Record) -> str:
    """Return the label of a comparison's table, which stays the same when it is run again."""
    return "tab:" + re.sub(r"[^A-Za-z0-9]+", "-", f"{record.table}-{record.data}-{record.scale}")


def paper_table(records: Sequence[Record], grid: Grid, conditions: Sequence[str], label: str) -> str:
    """Return a comparison as a LaTeX table, or as several if its columns are too many for a page.

    `grid` holds the records' scores in their order, and `conditions` are the sentences that say how they were measured.
    """
    first = records[0]
    experiment = all_experiments().get(first.table)
    title = latex_prose(f"{experiment.title if experiment else first.table}, on {first.data} at {first.scale} scale.")
    caption = " ".join(
        filter(None, [title, *map(_for_print, conditions), _credits(records), _uncertainty(records, grid)])
    )
    part_count = ceil(len(first.columns) / _FITS_THE_PAGE)
    tables = []
    for part, columns in enumerate(batched(first.columns, ceil(len(first.columns) / part_count), strict=False)):
        head = " & ".join(["Data set" if first.table == "tableS1" else "Method", *map(_column_head, columns)])
        tables.append(
            latex_float(
                alignment="@{}l" + "c" * len(columns) + "@{}",
                lines=[rf"{head} \\", *_body(records, grid, columns)],
                caption=rf"{title} Further columns of Table~\ref{{{label}}}." if part else caption,
                label=f"{label}-part{part + 1}" if part else label,
                is_wide=len(columns) > _FITS_ONE_COLUMN,
                footnote="" if part else _row_notes(records),
            )
        )
    return "\n".join(tables)


def bibliography(tables: Iterable[str]) -> str:
    """Return the BibTeX entries that these LaTeX tables cite."""
    citations = [citation for table in tables for citation in re.findall(r"\\cite\{(.*?)\}", table)]
    keys = {key for citation in citations for key in citation.split(",")}
    shipped = files("bench.reports").joinpath("references.bib").read_text(encoding="utf-8")
    return "\n".join(entry[0] for entry in re.finditer(r"@\w+\{(\w+),\n.*?\n\}\n", shipped, re.S) if entry[1] in keys)
