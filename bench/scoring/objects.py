"""Scoring a results file of tracks or boxes against its ground truth."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.runtime.files import StrPath
from bench.scoring import ap, boxes, tracks
from bench.scoring.estimates import Estimate, Scores, coverage, differences, interval_notes, number, summary
from bench.scoring.identity import FrameOverlaps
from bench.scoring.notes import notes_on, units_without_prediction
from bench.scoring.precision import RECALLS, Flags
from darkbench_adapters.errors import InputError


def score_vis(
    gt: StrPath,
    results: StrPath,
    *,
    against: StrPath | None = None,
    cap: int = 100,
    keep: int | None = None,
    slice_by: Sequence[str] = (),
    errors: bool = False,
) -> dict[str, Any]:
    """Return YouTube-VIS AP and AR in percent, with 95% intervals.

    `cap` limits the predictions of each video and class, as the official scorer does; `keep` first limits
    those of each video. `against` adds the paired difference from another results file, `slice_by` names
    true/false fields of the annotations, and `errors` adds what each kind of mistake costs.
    """
    truth = tracks.read_truth(Path(gt), slice_by)
    return _report(
        lambda path: tracks.read_problem(truth, path, per_frame=errors), "videos", results, against, cap, keep, errors
    )


def score_det(
    gt: StrPath,
    results: StrPath,
    *,
    against: StrPath | None = None,
    cap: int = 100,
    keep: int | None = None,
    slice_by: Sequence[str] = (),
    errors: bool = False,
) -> dict[str, Any]:
    """Return COCO box AP and AR in percent, with 95% intervals. The options are those of `score_vis`, by image."""
    truth = boxes.read_truth(Path(gt), slice_by)
    return _report(lambda path: (boxes.read_problem(truth, path), []), "images", results, against, cap, keep, errors)


def _coverage_score(problem: ap.Problem) -> Scores:
    """Return the number of videos or images with no prediction as a score, so that a stage can store it."""
    return {"units_without_prediction": Estimate(units_without_prediction(problem), np.empty(0))}


def track_scores(gt: Path, results: Path) -> Scores:
    """Return the scores of a results file of tracks, and the count `units_without_prediction`."""
    problem, _ = tracks.read_problem(tracks.read_truth(gt), results)
    return ap.evaluate(problem, ap.rank(problem)).scores | _coverage_score(problem)


def box_scores(gt: Path, results: Path) -> Scores:
    """Return the scores of a results file of boxes, and the count `units_without_prediction`.

    Where the truth has NOD's two conditions, each is scored too, with how much more the lit objects score.
    """
    problem = boxes.read_problem(boxes.read_truth(gt), results)
    ranking = ap.rank(problem)
    overall = ap.evaluate(problem, ranking).scores
    slices = problem.ground_truth.slices
    by_light = {name: ap.evaluate(problem, ranking, members).scores for name, members in slices.items()}
    scores = dict(overall)
    if by_light:
        for metric in overall:
            scores |= {f"{metric}_{name}": slice_scores[metric] for name, slice_scores in by_light.items()}
            scores[f"{metric}_gap"] = by_light["non_extreme"][metric].minus(by_light["extreme"][metric])
    return scores | _coverage_score(problem)


class _RankedResults(NamedTuple):
    """One results file, ready to be evaluated."""

    problem: ap.Problem
    ranking: ap.Ranking


def _slice_report(results: _RankedResults, baseline: _RankedResults | None, members: Flags | None) -> dict[str, Any]:
    """Return the scores, classes and curves as JSON values, for the `members` of a slice or for all objects."""
    evaluation = ap.evaluate(results.problem, results.ranking, members)
    report = summary(evaluation.scores)
    if baseline is not None:
        baseline_scores = ap.evaluate(baseline.problem, baseline.ranking, members).scores
        report["difference"] = summary(differences(evaluation.scores, baseline_scores))
    report["per_class"] = {name: summary(scores) for name, scores in evaluation.per_class.items()}
    curves = {metric: list(map(number, curve)) for metric, curve in evaluation.curves.items()}
    report["curves"] = {"recall": (100 * RECALLS).round().tolist(), **curves}
    return report


def _report(
    read: Callable[[Path], tuple[ap.Problem, list[FrameOverlaps]]],
    unit_name: str,
    results: StrPath,
    against: StrPath | None,
    cap: int,
    keep: int | None,
    errors: bool,
) -> dict[str, Any]:
    """Return the report on a results file that `read` reads. `unit_name` is "videos" or "images"."""
    if cap < 1 or (keep is not None and keep < 1):
        raise InputError("cap and keep must be at least 1.")
    problem, frame_overlaps = read(Path(results))
    ranking = ap.rank(problem, cap, keep)
    ranked = _RankedResults(problem, ranking)
    notes = notes_on(problem, ranking, keep, unit_name)
    baseline = None
    if against is not None:
        baseline_problem, _ = read(Path(against))
        baseline = _RankedResults(baseline_problem, ap.rank(baseline_problem, cap, keep))
        baseline_notes = notes_on(baseline.problem, baseline.ranking, keep, unit_name)
        notes += [f"In {against}: {note}" for note in baseline_notes if note not in notes]

    report = _slice_report(ranked, baseline, None)
    slices = problem.ground_truth.slices
    report["slices"] = {name: _slice_report(ranked, baseline, members) for name, members in slices.items()}
    prediction_count = len(problem.predictions.unit)
    report["counts"] = {
        unit_name: problem.units,
        "objects": len(problem.ground_truth.unit),
        "predictions": prediction_count,
        "dropped": prediction_count - len(ranking.order),
    }
    report["coverage"] = coverage(problem.units, problem.units, units_without_prediction(problem))
    summaries = [report, *report["slices"].values()]
    summaries += [scores["difference"] for scores in summaries if "difference" in scores]
    report["notes"] = notes + interval_notes(*summaries)
    if errors:
        from bench.scoring.failures import explain

        failures = explain(problem, ranking, frame_overlaps)
        report["errors"] = summary(failures.lost) | {"counts": failures.counts}
        if failures.identity_switches is not None:
            report["counts"]["identity_switches"] = failures.identity_switches
    return report
