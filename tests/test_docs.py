import re
import shlex
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from bench.cli.main import app
from bench.media import video
from bench.media.footage import save_frames
from bench.records.record import read_record, write_record
from bench.runtime.config import Config, read_config
from tests.support import ROOT, trees
from tests.support.generated import box_files, dump, track_files

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_toml_examples_are_read():
    examples = [block for block in blocks("toml") if not block.startswith("[project")]
    assert len(examples) > 4
    for block in examples:
        Path("bench.toml").write_text(block)
        assert read_config() != Config()


@pytest.mark.parametrize("page", ["footage.md", "scoring.md", "checking.md", "running.md"])
def test_commands_run(page, cli):
    """At smoke scale, on files of the names that they use. Those that need a download or real data only parse."""
    clip = np.stack([trees.picture(k) for k in range(3)])
    for name, frames in (("clean.mp4", clip), ("night.mp4", clip // 6)):
        video.write_video(
            Path(name), map(video.Timed, frames, range(3), strict=True), video.Timing(3, Fraction(1), Fraction(1))
        )
    for folder in ("frames", "more-nights", "reference", "output", "real", "synthetic"):
        save_frames(Path(folder), clip)
    for folder in ("set/images", "set/parts", "set/thermal"):
        save_frames(Path(folder), clip)
    for name in ("set/photo.HEIC", "set/paper.pdf"):
        Path(name).write_bytes(b"unreadable")
    trees.youtube_vis(Path("ytvis_2019"))
    write_record(Path("results"), read_record(ROOT / "tests/released/0.1.0/record.json"))
    tracks, boxes = (
        track_files(np.random.default_rng(0), 3, 2, (32, 48), (1, 2), 3, classes=2),
        box_files(np.random.default_rng(0), 3, (1, 2), 3, classes=2),
    )
    lines = re.findall(
        r"^bench (.*)", "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)), re.M
    )
    runnable = [
        words
        for line in lines
        if not {"DIR", "detr", "detr-sam2", "sdsd-then-detr-sam2"} & set(words := shlex.split(line, comments=True))
    ]
    assert len(runnable) >= 3
    for words in (words for words in runnable if words != ["check"]):  # which CI runs by itself
        truth, results = tracks if "vis" in words else boxes
        for name, document in (("gt", truth), ("results", results), ("baseline", results)):
            dump(Path(f"{name}.json"), document)
        for made in Path().glob("dark.mp4*"):
            made.unlink()
        cli(*words, *["--scale", "smoke"] * (words[0] in ("run", "compare", "synth", "profile", "predict")))


def test_links_lead_somewhere():
    for page in [*PAGES, *(ROOT / "leaderboards").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file.replace("%2B", "+") if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, anchor)
