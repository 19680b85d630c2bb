import re
import shlex

import pytest

from bench.cli.main import app
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)]


@pytest.mark.parametrize("number", range(len(blocks("python"))))
def test_python_examples_run(number):
    exec(blocks("python")[number], {"__name__": "example"})


def test_commands_parse():
    lines = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("bench ")]
    assert len(lines) > 15
    for line in lines:
        app.parse_args(shlex.split(line, comments=True)[1:], exit_on_error=False, print_error=False)


def test_links_lead_somewhere():
    for page in [*PAGES, *(ROOT / "leaderboards").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file.replace("%2B", "+") if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)
