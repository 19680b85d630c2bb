"""The 95% intervals, by simulation."""

import numpy as np
import pytest
from scipy import stats

from bench.scoring import ap
from bench.scoring.estimates import mean_of


def two_models(rng, videos, classes):
    """Objects of one video are alike in difficulty, as real ones are. The second model is a little better."""
    unit = np.repeat(np.arange(videos), rng.integers(1, 4, videos))
    label, ease = (
        rng.integers(classes, size=len(unit)),
        rng.normal(0, 0.12, videos)[unit] + rng.normal(0, 0.08, len(unit)),
    )
    truths = ap.GroundTruth(unit, label, np.full(len(unit), 100.0), np.zeros(len(unit), bool), {})
    prediction_unit = np.repeat(unit, 2)  # each object gets one good prediction and one stray
    for skill in (0.66, 0.70):
        quality = np.column_stack(
            [np.clip(skill + ease + rng.normal(0, 0.05, len(unit)), 0, 1), np.zeros(len(unit))]
        ).ravel()
        pairs = ap.Pairs(np.arange(len(quality) + 1), np.repeat(np.arange(len(unit)), 2), quality)
        predictions = ap.Predictions(
            prediction_unit,
            np.repeat(label, 2),
            np.full(len(quality), 100.0),
            quality + rng.normal(0, 0.25, len(quality)),
        )
        problem = ap.Problem(videos, [str(k) for k in range(classes)], truths, predictions, pairs, (32.0**2, 96.0**2))
        yield ap.evaluate(problem, ap.rank(problem)).scores


def coverage(videos, classes, trials=600):
    """How often the intervals hold the score of a test set so large that it stands for the truth."""

    def measured(seed, count):
        first, second = two_models(np.random.default_rng(seed), count, classes)
        return {name: first[name] for name in ("AP", "AP50", "AR10")} | {"difference": second["AP"].minus(first["AP"])}

    truth, samples = measured(10**6, 100_000), [measured(seed, videos) for seed in range(trials)]
    return {
        name: np.mean([sample[name].interval()[0] <= true.value <= sample[name].interval()[1] for sample in samples])
        for name, true in truth.items()
    }


@pytest.mark.parametrize(("videos", "classes"), [(30, 1), (60, 3), (300, 5)])
def test_ap_intervals_cover_the_truth_95_times_in_100(videos, classes):
    assert list(coverage(videos, classes).values()) == pytest.approx([0.95] * 4, abs=0.03)


def test_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).normal(20, 3, 15)
    assert mean_of(values).interval() == pytest.approx(stats.t.interval(0.95, 14, values.mean(), stats.sem(values)))
    assert mean_of([4.0]).interval() is None


@pytest.mark.parametrize("value", [0, 0.1, 100 / 3, 100])
def test_units_that_all_score_alike_give_no_interval(value):
    same = mean_of([value] * 7, bounds=(0, 100))
    assert same.interval() is None
