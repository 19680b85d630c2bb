"""Verdicts against closed forms, and their error rates in simulation."""

import re
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.records.verdicts import Verdicts, head_effect, verdicts
from bench.reports.grids import to_markdown
from bench.reports.tables import as_json, measured_grid
from bench.reports.verdict_tables import verdict_grids
from bench.scoring.contrasts import paired_contrasts, seed_spreads
from bench.scoring.estimates import Estimate, mean_of
from bench.scoring.ranking import Difference
from bench.stages.cache import StageRecord
from tests.support.records import record, record_of


def exact(values):
    """Scores that the choice of test units does not change."""
    return [Estimate(value, np.full(10, value)) for value in values]


def rows_of(scores, **options):
    return [record_of(name, exact(values), **options) for name, values in scores.items()]


def test_two_rows_get_the_paired_t_interval():
    first, second = [21.0, 24.5, 22.0, 26.0], [19.0, 20.0, 21.5, 22.0]
    (difference,) = as_json(rows_of({"b": second, "a": first}))["differences"]
    low, high = stats.ttest_rel(first, second).confidence_interval()
    expected = {"a": "a", "b": "b", "metric": "PSNR", "value": 2.75, "low": low, "high": high, "verdict": "tied"}
    assert difference == pytest.approx(expected)


@pytest.mark.parametrize(("seeds", "deviations"), [(3, 3.26), (5, 1.68), (10, 1.00)])
def test_the_resolution_of_two_rows_is_that_of_a_power_table(seeds, deviations):
    gains = np.random.default_rng(0).normal(0, 1, seeds)
    found = verdicts(rows_of({"a": 20 + gains, "b": np.full(seeds, 20.0)}), "PSNR")
    assert found.resolution / gains.std(ddof=1) == pytest.approx(deviations, abs=0.006)


def test_the_pooled_spread_is_the_residual_of_rows_by_seeds():
    values = np.random.default_rng(0).normal(0, 1, (5, 3))
    design = np.hstack([np.kron(np.eye(5), np.ones((3, 1))), np.kron(np.ones((5, 1)), np.eye(3))])
    residuals = values.ravel() - design @ np.linalg.lstsq(design, values.ravel())[0]
    spread, *_ = seed_spreads([*map(exact, values), exact([7, 7, 7])])
    assert spread.variance == pytest.approx(2 * (residuals**2).sum() / 8)
    assert 1 <= spread.freedom_per_seed <= 4


def simulated_rows(rng, true_scores, between_seeds, between_units, seeds=3, units=40):
    """Each row has its own chance in training and its own liking for each unit. Starts and units' ease are shared."""
    starts = rng.normal(0, 2, seeds)
    ease = rng.normal(0, 10, units)
    rows = []
    for score, deviation in zip(true_scores, np.broadcast_to(between_seeds, len(true_scores)), strict=True):
        liking = rng.normal(0, between_units, units)
        rows.append([mean_of(score + start + rng.normal(0, deviation) + ease + liking) for start in starts])
    return rows


def false_alarm_rate(rows, between_seeds, between_units, seeds=3, tables=400):
    rng = np.random.default_rng(0)
    alarms = 0
    for _ in range(tables):
        scores = simulated_rows(rng, np.zeros(rows), between_seeds, between_units, seeds)
        contrasts = paired_contrasts(scores).values()
        intervals = [contrast.interval(len(contrasts)) for contrast in contrasts]
        alarms += any(not low <= 0 <= high for low, high in intervals)
    return alarms / tables


# As measured in Table 3, a difference has a deviation of 3 AP from training, and of 1 AP from the test set.
TRAINING = 3 / np.sqrt(2)
UNITS = np.sqrt(40 / 2)


@pytest.mark.parametrize(
    ("rows", "between_seeds", "between_units", "seeds"),
    [
        (5, TRAINING, UNITS, 3),
        (5, TRAINING, UNITS, 2),
        (2, TRAINING, UNITS, 3),
        (5, 0.1, UNITS, 3),
        (5, TRAINING * np.array([1, 0.1, 0.1, 0.1, 0.1]), UNITS / 3, 3),
    ],
)
def test_equal_rows_are_called_different_in_at_most_five_tables_of_a_hundred(rows, between_seeds, between_units, seeds):
    allowance = 2 * np.sqrt(0.05 * 0.95 / 400)  # for the chance in 400 tables
    assert false_alarm_rate(rows, between_seeds, between_units, seeds) <= 0.05 + allowance


def detection_rate(rows, between_seeds, between_units, seeds=3, tables=200):
    """Return how often one row that truly leads by the mean stated resolution is called better than another."""
    rng = np.random.default_rng(0)

    def table(lead):
        scores = simulated_rows(rng, [lead, *np.zeros(rows - 1)], between_seeds, between_units, seeds)
        return verdicts([record_of(str(name), row) for name, row in enumerate(scores)], "PSNR")

    resolution = np.mean([table(0).resolution for _ in range(tables // 4)])
    found = 0
    for _ in range(tables):
        decided = table(resolution)
        names = [row.name for row in decided.rows]
        found += decided.differences[names.index("0"), names.index("1")].verdict == "better"
    return found / tables


def test_a_difference_of_the_stated_resolution_is_found_four_times_in_five():
    assert 0.7 < detection_rate(5, TRAINING, UNITS) < 0.9


@given(st.sets(st.sampled_from(list(combinations(range(6), 2)))))
def test_two_rows_share_a_group_exactly_if_they_are_tied(told_apart):
    pairs = list(combinations(range(6), 2))
    differences = {pair: Difference(1, None, "better" if pair in told_apart else "tied") for pair in pairs}
    groups = Verdicts([None] * 6, differences, None, None).groups()
    assert {pair for group in groups for pair in combinations(group, 2)} == set(pairs) - told_apart
    assert {row for group in groups for row in group} == set(range(6))


def test_an_erratic_row_does_not_blur_the_differences_of_the_others():
    rng = np.random.default_rng(0)
    scores = {name: level + rng.normal(0, 0.05, 3) for level, name in enumerate("abcd")}
    differences = as_json(rows_of(scores | {"erratic": [-20, 5, 30]}))["differences"]
    assert {difference["verdict"] for difference in differences if difference["a"] != "erratic"} == {"better"}
    assert {difference["verdict"] for difference in differences if difference["a"] == "erratic"} == {"tied"}


def test_one_training_a_row_gives_no_verdict():
    rows = [record("high", [9]), record("low", [0])]
    assert (as_json(rows)["differences"], as_json(rows)["resolution"]) == (None, None)
    assert verdict_grids(rows) == []
    assert "no verdict" in " ".join(measured_grid(rows).notes)


def test_rows_that_were_not_trained_here_need_no_seeds():
    (difference,) = as_json([record("low", [0], "rescored"), record("high", [1], "ready")])["differences"]
    assert (difference["a"], difference["verdict"]) == ("high", "better")


def test_a_lower_score_is_the_better_one_where_the_metric_says_so():
    rows = [record("high", [1, 1, 1], metric="LPIPS"), record("low", [0, 0, 0], metric="LPIPS")]
    (difference,) = as_json(rows)["differences"]
    assert (difference["a"], difference["verdict"]) == ("low", "better")
    assert difference["high"] < 0


def test_a_control_gets_a_verdict_against_the_best_retrained_row():
    rows = [record("lv", [0, 0.1, 0]), record("ours", [0.1, 0, 0]), record("real-pairs", [5, 5, 5.1], "control")]
    (grid,) = verdict_grids(rows)
    name, _, verdict, group = grid.rows[0]
    assert (name.key, verdict, group) == ("real-pairs", "better", "a")
    assert as_json(rows)["groups"]["PSNR"] == [["real-pairs"], [row[0].key for row in grid.rows[1:]]]


def test_rows_without_any_spread_are_tied():
    table = as_json(rows_of({"a": [0, 0, 0], "b": [0, 0, 0]}))
    assert [(difference["low"], difference["verdict"]) for difference in table["differences"]] == [(None, "tied")]
    assert table["resolution"] == {"PSNR": None}


def test_a_finer_table_needs_seeds_or_test_units_by_where_its_chance_lies():
    rng = np.random.default_rng(0)

    def finer(between_seeds, between_units):
        scores = simulated_rows(rng, np.zeros(5), between_seeds, between_units)
        return verdicts([record_of(str(name), row) for name, row in enumerate(scores)], "PSNR").finer

    assert finer(3, 0.01).test_factor == 1
    assert 3 < finer(3, 0.01).seeds < 12
    assert finer(0.01, 10).test_factor == 4


def test_the_heads_effect_is_pooled_over_the_models():
    # Each model's gains are 1, 2 and 3 in some order, so every seed's mean gain is 2.
    scores = {}
    for level, (model, gains) in enumerate({"a": [1, 2, 3], "b": [2, 3, 1], "c": [3, 1, 2]}.items()):
        scores[model] = 10.0 * level + np.array([4, 0, 9])
        scores[f"{model}+elvis"] = scores[model] + gains
    rows = rows_of(scores | {"alone": [1, 2, 3]})
    effect = head_effect(rows, "PSNR")
    half_width = stats.t.ppf(0.975, 6) / 3  # nine gains with a variance of 1, less three means
    assert effect.models == ["a", "b", "c"]
    assert effect.difference.interval == pytest.approx((2 - half_width, 2 + half_width))
    assert as_json(rows)["head_effect"]["PSNR"]["verdict"] == "better"
    assert "on average over 3 models: better" in to_markdown(*verdict_grids(rows))


def test_the_cost_of_further_seeds_leaves_out_what_they_share():
    def stages(name):
        own = [StageRecord("train", f"fine-tuning by {name}", f"{name}{seed}", {}, seconds=30) for seed in range(3)]
        return [StageRecord("train", "the start", "start", {}, seconds=6000), *own]

    records = [record(name, gains, stages=stages(name)) for name, gains in (("a", [0, 1, 2]), ("bb", [1, 0, 3]))]
    (note,) = (note for note in verdict_grids(records)[0].notes if note.startswith("To resolve"))
    seeds, minutes = map(int, re.search(r"(\d+) seeds in all \(about (\d+) more", note).groups())
    assert minutes == seeds - 3  # two rows of half a minute each
