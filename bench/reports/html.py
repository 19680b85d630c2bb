"""The leaderboards as HTML: a first page with the answers, and a page for each experiment."""

from collections.abc import Iterator, Sequence
from html import escape
from urllib.parse import quote

from bench.records.record import Record
from bench.reports import wording
from bench.reports.boards import Board, Leaderboard, by_topic
from bench.reports.claims import Judgement
from bench.reports.grids import Cell, Grid, Link, Name, numeric_columns, one_line, plain_text
from bench.reports.questions import NOT_RUN, Answer, Finding, findings_of
from bench.reports.tables import reported_grids

FIRST_PAGE = "report.html"

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 1.5rem auto; padding: 0 1rem; color: #1c1c1c;
  background: white; overflow-wrap: anywhere }
h1, h2, h3 { line-height: 1.25 } h2 { border-top: 2px solid; padding-top: 1rem; margin-top: 2.5rem }
p, li { max-width: 48rem } a { color: #005a94 } nav a { display: inline-block; padding: .25rem 1rem .25rem 0 }
:focus-visible, th button:focus-visible { outline: 3px solid #005a94; outline-offset: 2px }
small, .notes, figcaption { color: #555; font-size: .875rem } img { max-width: 100% } figure, details { margin: 1rem 0 }
article { border-top: 1px solid #ccc; padding: 1rem 0; display: grid; gap: .5rem 3rem; align-items: start }
article h3, article p { margin: 0 0 .5rem } summary { cursor: pointer }
@media (min-width: 50rem) {
  .answer { grid-template-columns: 1fr 340px } .claim { grid-template-columns: 1fr 1fr } }
@media (max-width: 30rem) {
  h1 { font-size: 1.5rem } h2 { font-size: 1.25rem } table { font-size: .8rem } td small { font-size: .7rem } }
.verdict { background: #e6eef4; border-radius: .25rem; padding: .1rem .4rem }
.wide { overflow-x: auto; margin-bottom: 1rem } .wide img { max-width: none } table { border-collapse: collapse }
td, th { padding: .2rem .6rem; border-bottom: 1px solid #ddd; white-space: pre; text-align: left }
td[data-value] { text-align: right } td small { display: block } th button { all: unset; cursor: pointer }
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
    if isinstance(cell, str | Name):
        return f"<td>{_text(plain_text(cell))}</td>"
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
    return f'<th scope="col" style="text-align:{side}"><button>{_text(name)}</button></th>'


def _notes(notes: Sequence[str]) -> str:
    items = "".join(f"<li>{_text(note)}</li>" for note in notes)
    return f'<ul class="notes">{items}</ul>' if notes else ""


def _link(text: str, file: str) -> str:
    return f'<a href="{quote(file)}">{_text(text)}</a>'


def _image(file: str, description: str) -> str:
    return f'<img alt="{_text(description)}" src="{quote(file)}">'


def _scrolling(content: str, name: str) -> str:
    """Return a box that scrolls sideways by itself, by keyboard too, so that the page does not."""
    return f'<div class="wide" tabindex="0" role="group" aria-label="{_text(name)}">{content}</div>'


def _table(grid: Grid, level: int = 3) -> str:
    columns = zip(grid.columns, numeric_columns(grid), strict=True)
    head = "".join(_column_head(name, numeric=numeric) for name, numeric in columns)
    body = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in grid.rows)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"
    return f"<h{level}>{_text(grid.title)}</h{level}>{_scrolling(table, grid.title)}{_notes(grid.notes)}"


def _document(title: str, navigation: Sequence[str], elements: Sequence[str]) -> str:
    lines = [
        f'<!doctype html>\n<!-- {wording.MARK} -->\n<html lang="en"><meta charset="utf-8">',
        f'<title>{_text(title)}</title><meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><style>{_STYLE}</style>',
        f"<header><h1>{_text(title)}</h1><nav>{' '.join(navigation)}</nav></header><main>",
        *elements,
        "</main></html>\n",
    ]
    return "\n".join(lines)


def _anchor(record: Record) -> str:
    return f"run-{quote(record.comparison[:8])}"


def _verdict(text: str) -> str:
    return f'<b class="verdict">{_text(text)}</b>'


def _finding(finding: Finding) -> str:
    source = f'<a href="{quote(finding.table)}.html#{_anchor(finding.records[0])}">{_text(finding.basis)}</a>'
    return f"<p>{_verdict(finding.verdict)} {_text(finding.sentence)}<br><small>From {source}.</small></p>"


def _answer(answer: Answer) -> str:
    text = f"<h3>{_text(answer.question.text)}</h3>"
    plot = ""
    if answer.findings:
        first, *others = answer.findings
        text += _finding(first)
        if others:
            summary = f"{wording.OTHER_FINDINGS}: {', '.join(dict.fromkeys(finding.verdict for finding in others))}"
            text += f"<details><summary>{_text(summary)}</summary>{''.join(map(_finding, others))}</details>"
        plot = _image(answer.chart_file, first.plot_in_words)
    else:
        text += f"<p>{_verdict(NOT_RUN)} <code>{_text(answer.command)}</code> answers it.</p>"
    return f'<article class="answer" id="answer-{answer.question.name}"><div>{text}</div>{plot}</article>'


def _claim(judgement: Judgement) -> str:
    claim = judgement.claim
    claimed = f"<p>{_text(claim.text)}<br><small>{_text(claim.source)}</small></p>"
    evidence = "".join(f"<br><small>{_text(sentence)}</small>" for sentence in judgement.evidence)
    return f'<article class="claim">{claimed}<p>{_verdict(judgement.outcome)}{evidence}</p></article>'


def _index(leaderboards: Sequence[Leaderboard]) -> Iterator[str]:
    for topic, of_topic in by_topic(leaderboards).items():
        yield f"<h3>{_text(topic)}</h3><ul>"
        for leaderboard in of_topic:
            link = _link(leaderboard.name, f"{leaderboard.name}.html")
            data = f"<small>On {_text(leaderboard.measured_on)}.</small>"
            yield f'<li id="{_text(leaderboard.name)}">{link}: {_text(leaderboard.question)} {data}</li>'
        yield "</ul>"


def first_page(leaderboards: Sequence[Leaderboard], answers: Sequence[Answer], judgements: Sequence[Judgement]) -> str:
    """Return the page with the answers, the papers' claims, and a link to each experiment."""
    headings = {"answers": wording.ANSWERS, "claims": wording.CLAIMS, "experiments": wording.EXPERIMENTS}
    navigation = [f'<a href="#{anchor}">{_text(heading)}</a>' for anchor, heading in headings.items()]

    def start(anchor: str, introduction: str) -> str:
        return f'<h2 id="{anchor}">{_text(headings[anchor])}</h2><p>{_text(introduction)}</p>'

    elements = [
        start("answers", wording.ABOUT_ANSWERS),
        *map(_answer, answers),
        start("claims", wording.ABOUT_CLAIMS),
        *map(_claim, judgements),
        start("experiments", wording.ABOUT_EXPERIMENTS),
        *_index(leaderboards),
    ]
    return _document(wording.TITLE, [*navigation, _link("All scores as CSV", "scores.csv")], elements)


def _board(board: Board) -> list[str]:
    """Return the elements that show one comparison."""
    heading = f'<h2 id="{_anchor(board.records[0])}">{_text(board.grid.title)}</h2>'
    elements = [heading, *map(_table, board.grids_by_kind), _notes(board.grid.notes)]
    elements += map(_table, board.verdicts)
    if board.chart:
        elements.append(_scrolling(_image(board.chart_file, wording.CHART), wording.CHART))
    for figure in board.figures:
        image = _image(f"../results/{figure.path.as_posix()}", figure.caption)
        elements.append(f"<figure>{image}<figcaption>{_text(figure.caption)}</figcaption></figure>")
    commands = "\n".join(_text(record.command) for record in board.records)
    listing = _scrolling(f"<pre>{commands}</pre>", wording.COMMANDS)
    return [*elements, f"<details><summary>{wording.COMMANDS}</summary>{listing}</details>"]


def experiment_page(leaderboard: Leaderboard, answers: Sequence[Answer]) -> str:
    """Return the page of one experiment: what it answers, and then its tables."""
    elements = [f"<p>{_text(leaderboard.question)}</p>"]
    for question, findings in findings_of(answers, leaderboard.name).items():
        elements += [f"<h2>{_text(question)}</h2>", *map(_finding, findings)]
    elements.append(_notes([wording.ABOUT_EXPERIMENTS, "Choose a column's name to sort by it."]))
    for board in leaderboard.boards:
        elements += _board(board)
    elements += [_table(grid, level=2) for grid in reported_grids(leaderboard.name)]
    navigation = [
        _link("All answers and experiments", FIRST_PAGE),
        _link("LaTeX", f"latex/{leaderboard.name}.tex"),
        _link("BibTeX", wording.BIBLIOGRAPHY_FILE),
    ]
    title = f"{leaderboard.name}: {leaderboard.title}"
    return _document(title, navigation, [*elements, f"<script>{_SORTING}</script>"])
