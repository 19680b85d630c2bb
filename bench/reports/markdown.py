"""The leaderboards as Markdown: an index with the answers, and a page for each experiment."""

from collections.abc import Sequence
from urllib.parse import quote

from bench.reports import wording
from bench.reports.boards import Board, Leaderboard, by_topic
from bench.reports.claims import Judgement
from bench.reports.grids import Cell, Grid, Link, markdown_text, one_line, to_markdown
from bench.reports.html import FIRST_PAGE
from bench.reports.questions import NOT_RUN, Answer, Finding, findings_of
from bench.reports.tables import reported_grids


def _start(title: str) -> str:
    return f"<!-- {wording.MARK} -->\n\n# {markdown_text(title)}\n"


def _finding(finding: Finding) -> str:
    source = f"[{markdown_text(finding.basis)}]({finding.table}.md)"
    return f"**{markdown_text(finding.verdict)}:** {markdown_text(finding.sentence)} From {source}.\n"


def _answer(answer: Answer) -> list[str]:
    heading = f"### {answer.question.text}\n"
    if not answer.findings:
        return [heading, f"**{NOT_RUN}:** `{answer.command}` answers it.\n"]
    first, *others = answer.findings
    blocks = [heading, _finding(first), f"![{markdown_text(first.plot_in_words)}]({answer.chart_file})\n"]
    if others:
        blocks += [f"{wording.OTHER_FINDINGS}:\n", "".join(f"- {_finding(finding)}" for finding in others)]
    return blocks


def _claims(judgements: Sequence[Judgement]) -> str:
    rows = [[claim.source, claim.text, outcome, " ".join(evidence)] for claim, outcome, evidence in judgements]
    grid = Grid(wording.CLAIMS, ["Paper", "Claim", "Here", "Evidence"], rows, [wording.ABOUT_CLAIMS])
    return to_markdown(grid, level=2)


def _index_row(leaderboard: Leaderboard) -> list[Cell]:
    name = leaderboard.name
    return [Link(name, f"{name}.md"), leaderboard.title, leaderboard.measured_on, Link("LaTeX", f"latex/{name}.tex")]


def index(leaderboards: Sequence[Leaderboard], answers: Sequence[Answer], judgements: Sequence[Judgement]) -> str:
    """Return the page with the answers, the papers' claims, and a link to each experiment."""
    blocks = [_start(wording.TITLE), f"## {wording.ANSWERS}\n", f"{wording.ABOUT_ANSWERS}\n"]
    for answer in answers:
        blocks += _answer(answer)
    blocks += [_claims(judgements), f"## {wording.EXPERIMENTS}\n", f"{wording.ABOUT_EXPERIMENTS}\n"]
    blocks.append(f"Other forms: [HTML]({FIRST_PAGE}), [CSV](scores.csv), [BibTeX]({wording.BIBLIOGRAPHY_FILE}).\n")
    for topic, of_topic in by_topic(leaderboards).items():
        columns = ["Table", "Shows", "Measured on", "For a paper"]
        blocks.append(to_markdown(Grid(topic, columns, list(map(_index_row, of_topic)))))
    return "\n".join(blocks)


def _board(board: Board) -> list[str]:
    """Return the blocks that show one comparison."""
    blocks = [f"## {markdown_text(board.grid.title)}\n", *map(to_markdown, board.grids_by_kind)]
    blocks.append("".join(f"- {markdown_text(note)}\n" for note in board.grid.notes))
    blocks += map(to_markdown, board.verdicts)
    if board.chart:
        blocks.append(f"![{wording.CHART}]({quote(board.chart_file)})\n")
    for figure in board.figures:
        blocks.append(f"![{figure.caption}](../results/{quote(figure.path.as_posix())})\n")
    commands = "".join(f"    {one_line(record.command)}\n" for record in board.records)
    return [*blocks, f"<details><summary>{wording.COMMANDS}</summary>\n\n{commands}\n</details>\n"]


def experiment_page(leaderboard: Leaderboard, answers: Sequence[Answer]) -> str:
    """Return the page of one experiment: what it answers, and then its tables."""
    blocks = [_start(f"{leaderboard.name}: {leaderboard.title}"), f"{markdown_text(leaderboard.question)}\n"]
    for question, findings in findings_of(answers, leaderboard.name).items():
        blocks += [f"## {question}\n", *map(_finding, findings)]
    for board in leaderboard.boards:
        blocks += _board(board)
    blocks += [to_markdown(grid, level=2) for grid in reported_grids(leaderboard.name)]
    return "\n".join(blocks)
