import json
from pathlib import Path

import numpy as np
import pytest
import torch

from bench.checks import probes
from bench.records.record import write_record
from bench.scoring import ap
from darkbench_adapters.synthesis import synthesizers
from darkbench_reference.synth import elvis
from darkbench_reference.vis import minvis
from tests.support.records import record


def doubled_read_noise(patch):
    real = elvis._add_noise
    patch.setattr(
        elvis, "_add_noise", lambda signal, top, levels, *rest: real(signal, top, levels * np.float32([1, 2, 1]), *rest)
    )


def swapped_channels(patch):
    real = synthesizers._FrameByFrame.darken
    patch.setattr(synthesizers._FrameByFrame, "darken", lambda *given: real(*given)[..., ::-1])


def wrong_threshold(patch):
    patch.setattr(ap, "THRESHOLDS", np.r_[0.45, ap.THRESHOLDS[1:]])


def no_elvis_loss(patch):
    patch.setattr(minvis.MinVis, "add_enhancement_head", lambda self: None)


def shuffled_identities(patch):
    patch.setattr(minvis, "cosine_order", lambda previous, current: torch.randperm(len(current)))


@pytest.mark.parametrize(
    ("plant", "part", "named"),
    [
        (doubled_read_noise, "noise", "ours/dim deviation"),
        (swapped_channels, "noise", "lv/dim red"),
        (wrong_threshold, "scoring", "boxes/AP50"),
        (no_elvis_loss, "loss", "genvis-r10+elvis/enhancement"),
        (shuffled_identities, "tracking", "minvis-r10/drift"),
    ],
)
def test_a_planted_fault_is_caught_by_the_committed_baseline(cli, monkeypatch, plant, part, named):
    assert "No regression" in cli("check", "--only", part).out
    plant(monkeypatch)
    assert named in cli("check", "--only", part, "--markdown", "summary.md", status=1).out
    assert "regressed" in Path("summary.md").read_text()


def test_updating_and_values_that_are_not_finite(cli, monkeypatch):
    def verdict(values, *more, status):
        monkeypatch.setitem(
            probes.PROBES, "noise", lambda seed: {key: value + seed / 100 for key, value in values.items()}
        )
        return cli("check", "--only", "noise", *more, "--json", status=status)

    verdict({"a/b": 5.0}, "--update", status=0)
    ((value, tolerance, _),) = json.loads(Path("bench-suite.json").read_text())["metrics"].values()
    assert (value, tolerance) == pytest.approx((5.075, 6 * np.std(np.arange(16) / 100, ddof=1) + 0.005), abs=0.002)
    for values, status, expected in (
        ({"a/b": 5.2}, 0, "same"),
        ({"a/b": 5.5}, 1, "changed"),
        ({"a/b": np.nan}, 1, "missing"),
        ({}, 1, "missing"),
    ):
        assert verdict(values, status=status).json["metrics"][0]["status"] == expected
    before = Path("bench-suite.json").read_bytes()
    assert "not updated" in verdict({"a/b": np.inf}, "--update", status=1).err
    assert Path("bench-suite.json").read_bytes() == before


def test_a_users_own_records_and_scores(cli):
    write_record(Path("results"), record("lv", [0], seed_spread={"PSNR": 0.1}))
    assert "--update" in cli("check", "results", status=2).err
    cli("check", "results", "--update")
    for gain, status, word in ((-0.2, 0, "same"), (-0.4, 1, "worse"), (2, 0, "better")):
        write_record(Path("results"), record("lv", [gain]))
        assert cli("check", "results", "--json", status=status).json["metrics"][0]["status"] == word
    assert "not of the suite" in cli("check", "--baseline", "bench-baseline.json", status=2).err

    Path("scores.json").write_text('{"AP": 30.5, "LPIPS": 0.2, "intervals": {}}')
    assert "not a baseline" in cli("check", "scores.json", "--baseline", "scores.json", "--update", status=2).err
    cli("check", "scores.json", "--baseline", "mine.json", "--update")
    Path("scores.json").write_text('{"AP": null, "LPIPS": 0.3}')
    found = cli("check", "scores.json", "--baseline", "mine.json", "--json", status=1).json["metrics"]
    assert [difference["status"] for difference in found] == ["missing", "worse"]


def test_an_undeclared_score_has_no_welcome_direction_in_a_file_and_is_an_error_in_a_record(cli):
    Path("scores.json").write_text('{"AP": 30, "charm": 1}')
    cli("check", "scores.json", "--update")
    Path("scores.json").write_text('{"AP": 31, "charm": 2}')
    found = cli("check", "scores.json", "--json", status=1).json["metrics"]
    assert [difference["status"] for difference in found] == ["better", "changed"]
    write_record(Path("results"), record("lv", [0], metric="charm"))
    assert "'charm'" in cli("check", "results", status=2).err
