"""The leaderboards folder, made from the results alone and the same byte for byte each time."""

from pathlib import Path

from bench.reports import claims, html, markdown, paper, questions
from bench.reports.boards import Board, read_leaderboards
from bench.reports.charts import gaps_chart
from bench.reports.grids import Grid, to_csv, to_latex
from bench.reports.wording import BIBLIOGRAPHY_FILE, MARK
from bench.runtime.files import write_bytes
from darkbench_adapters.errors import InputError

_GENERATED = ("*.md", "*.html", "latex/*.tex", "charts/*.svg", "answers/*.svg")
_LATEX_START = f"% {MARK}\n% It needs the packages booktabs and graphicx, and references.bib.\n"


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
    comparisons = [board.records for board in boards]
    answers = questions.answers(comparisons)
    judgements = claims.judgements(comparisons)
    texts = {
        "README.md": markdown.index(leaderboards, answers, judgements),
        html.FIRST_PAGE: html.first_page(leaderboards, answers, judgements),
        "scores.csv": to_csv([_csv_grid(board) for board in boards]),
        BIBLIOGRAPHY_FILE: f"% {MARK}\n\n{paper.bibliography(to_latex(board.grid) for board in boards)}",
    }
    for leaderboard in leaderboards:
        tables = [to_latex(board.grid) for board in leaderboard.boards]
        texts[f"{leaderboard.name}.md"] = markdown.experiment_page(leaderboard, answers)
        texts[f"{leaderboard.name}.html"] = html.experiment_page(leaderboard, answers)
        texts[f"latex/{leaderboard.name}.tex"] = "\n".join([_LATEX_START, *tables])
    charts = {board.chart_file: board.chart for board in boards if board.chart}
    for answer in answers:
        if answer.findings:
            charts[answer.chart_file] = gaps_chart(answer.findings[0].plot_title, answer.findings[0].plotted)
    texts |= {name: f"<!-- {MARK} -->\n{chart}" for name, chart in charts.items()}
    return {out / "leaderboards" / name: text for name, text in texts.items()}


def _is_generated(path: Path) -> bool:
    """Return whether darkbench wrote this file, and so may replace or remove it."""
    with path.open("rb") as file:
        start = file.read(200)
    csv_header = to_csv([]).strip().encode()  # CSV has no comments to hold the mark
    return MARK.encode() in start or (path.name == "scores.csv" and start.startswith(csv_header))


def _holds(path: Path, text: str) -> bool:
    """Return whether a file exists and holds this text, with either kind of line ending."""
    return path.exists() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode()


def stale_pages(out: Path) -> dict[Path, str | None]:
    """Return the files that differ from what the records give, with their right text, or None if they should go."""
    wanted = pages(out)
    stale: dict[Path, str | None] = {path: text for path, text in wanted.items() if not _holds(path, text)}
    folder = out / "leaderboards"
    present = [path for pattern in _GENERATED for path in folder.glob(pattern)]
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


def write_pdf_plots(out: Path, folder: Path) -> list[Path]:
    """Write each plot of `out`'s leaderboards into a folder as PDF, and return the files."""
    from bench.reports.pdf import as_pdf  # Matplotlib is slow to import

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: --pdf takes a folder, which gets a file for each plot.")
    written = []
    for path, text in pages(out).items():
        if path.suffix == ".svg":
            prefix = "answer-" if path.parent.name == "answers" else ""
            written.append(folder / f"{prefix}{path.stem}.pdf")
            write_bytes(written[-1], as_pdf(text))
    return written
