"""The committed leaderboards, as a browser and LaTeX see them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bench.data.catalogue import BUILT_IN
from bench.media.footage import saved_frames
from bench.records.record import write_record
from bench.reports import names, paper
from bench.reports.grids import to_latex
from bench.reports.tables import measured_grid
from bench.reports.verdict_tables import verdict_grids
from bench.tasks.drawing import write_overlay
from darkbench_adapters.registry import METHODS
from tests.support import ROOT, trees
from tests.support.browser import CHROMIUM, browser_tab
from tests.support.records import record

LEADERBOARDS = ROOT / "leaderboards"
LONG_NAME = "some/folder/of_mine/with_a_long_name/and_more/synthesizer_50%.py:darken"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with browser_tab(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def test_the_pages_fit_a_phone_and_a_desktop_without_an_error(tab):
    # The first page, the widest table with figures, and the widest chart. The others are made in the same way.
    for page in (LEADERBOARDS / f"{name}.html" for name in ("report", "nod", "darkness")):
        tab.open(page)
        for width in (390, 1400):
            tab.resize(width)
            overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
            assert tab.evaluate(f"[innerWidth, {overflow}]") == [width, 0], page.name
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)"), page.name
        assert not tab.seen("Runtime.exceptionThrown") + tab.seen("Log.entryAdded"), page.name
        addresses = [sent["request"]["url"] for sent in tab.seen("Network.requestWillBeSent")]
        assert all(address.startswith(("file:", "data:")) for address in addresses)
        for address in tab.evaluate("[...document.links].map(link => link.href)"):
            file, _, anchor = address.partition("#")
            assert Path.from_uri(file).is_file() and (not anchor or f'id="{anchor}"' in Path.from_uri(file).read_text())


def test_a_table_is_reached_and_sorted_by_keyboard(tab):
    tab.open(LEADERBOARDS / "table3.html")
    for _ in range(20):
        if tab.evaluate("document.activeElement.textContent") != "AP50":
            tab.press("Tab")
    cells = "[...document.querySelector('tbody').rows].map(row => Number(row.cells[3].dataset.value))"
    tab.press("Enter")
    descending = tab.evaluate(cells)
    tab.press("Enter")
    assert tab.evaluate(cells) == sorted(descending) == descending[::-1] != descending


def test_an_overlay_of_odd_size_plays(tab):
    for number in range(3):
        trees.save(Path(f"frames/{number}.png"), trees.picture(number, size=(45, 63)))
    write_overlay(saved_frames("frames", Path("frames")), lambda index: [], 0.3, Path("overlay.mp4"))
    Path("page.html").write_text('<video muted src="overlay.mp4"></video>')
    tab.open(Path("page.html"))
    played = "new Promise((done, fail) => { video.onended = () => done(video.videoWidth); video.play().catch(fail) })"
    assert tab.evaluate(f"const video = document.querySelector('video'); {played}") == 64


def test_the_first_page_is_small_with_its_plots():
    files = [LEADERBOARDS / "report.html", *LEADERBOARDS.glob("answers/*.svg")]
    assert sum(file.stat().st_size for file in files) < 300_000


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX Live")
def test_every_latex_table_fits_a_two_column_article_and_finds_its_references():
    rows = [record(LONG_NAME, [2, 2, 2], about=LONG_NAME, data=LONG_NAME), record("ours", [0, 0, 0], data=LONG_NAME)]
    tables = [file.read_text() for file in LEADERBOARDS.glob("latex/*.tex")]
    tables += map(to_latex, [measured_grid(rows), *verdict_grids(rows)])
    shutil.copy(LEADERBOARDS / "latex/references.bib", ".")
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    end = r"\bibliographystyle{plain}\bibliography{references}\end{document}"
    Path("all.tex").write_text("\\clearpage\n".join([start, *tables, end]))
    latex = ["pdflatex", "-halt-on-error", "-draftmode", "all"]
    logs = [
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
        for command in (latex, ["bibtex", "all"], latex, latex)
    ]
    assert "Warning" not in logs[1]
    assert not re.findall(r"Overfull.*|.*too large.*|.*undefined.*|.*multiply.*", logs[-1])


def test_a_papers_table_has_the_papers_names_arrows_and_bold_only_by_verdict():
    def latex(gains):
        rows = [record("ours", gains, metric="LPIPS"), record("lv", [1] * len(gains), metric="LPIPS")]
        return to_latex(measured_grid(rows))

    won = latex([0, 0, 0])
    assert r"ELVIS~\cite{lin2025elvis} & \textbf" in won and r"Lv et al.~\cite{lv2021attention} & 2" in won
    assert r"LPIPS\,$\downarrow$" in won and r"\label{tab:table5-lol-small}" in won
    assert "on lol at small scale. Made up for a test." in won and r"LOL~\cite{wei2018retinex}" in won
    assert r"\textbf" not in latex([0]) + latex([1, 1, 1])
    assert re.findall(r"@\w+\{(\w+)", paper.bibliography([won])) == [
        "lin2025elvis",
        "lv2021attention",
        "wei2018retinex",
    ]


def test_every_published_method_and_data_set_has_its_reference():
    works = [
        names.published_method(name) for name, method in METHODS.items() if method.citation not in ("", "darkbench")
    ]
    works += [names.data_sets_named_in([data_set.name])[0] for data_set in BUILT_IN if data_set.name != "dark"]
    assert [work.title for work in works if not work.keys] == []
    keys = {key for work in works for key in work.keys}
    assert set(re.findall(r"@\w+\{(\w+)", paper.bibliography([rf"\cite{{{','.join(keys)}}}"]))) == keys


def test_people_read_ours_elvis_and_programs_read_ours(cli):
    for row in (record("ours", [0]), record("lv", [1]), record("lv", [1], comparison="0dd00000")):
        write_record(Path("results"), row)
    done = cli("leaderboard", "--pdf", "plots", "--json").json
    assert "[ours (ELVIS)]" in Path("leaderboards/table5.md").read_text()
    assert ",ours,PSNR," in Path("leaderboards/scores.csv").read_text()
    labels = re.findall(r"\\label\{(.*?)\}", Path("leaderboards/latex/table5.tex").read_text())
    assert len(set(labels)) == 2
    plots = [Path(name).read_bytes() for name in done["written"] if name.endswith(".pdf")]
    assert len(plots) == 2 and all(plot.startswith(b"%PDF") and b"FontFile2" in plot for plot in plots)
    assert "--check writes nothing" in cli("leaderboard", "--check", "--pdf", "plots", status=2).err
