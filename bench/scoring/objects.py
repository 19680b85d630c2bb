"""Scoring a results file of tracks or boxes against its ground truth."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.runtime.files import StrPath
from bench.scoring import ap, boxes, tracks
from bench.scoring.estimates import Estimate, Scores, coverage, interval_notes, number, summary
from bench.scoring.identity import Frames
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
    """YouTube-VIS AP and AR in percent, with 95% intervals.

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
    """COCO box AP and AR in percent, with 95% intervals. The options are those of `score_vis`, by image."""
    truth = boxes.read_truth(Path(gt), slice_by)
    return _report(lambda path: (boxes.read_problem(truth, path), []), "images", results, against, cap, keep, errors)


def _unanswered(problem: ap.Problem) -> Scores:
    return {"units_without_prediction": Estimate(units_without_prediction(problem), np.empty(0))}


def track_scores(gt: Path, results: Path) -> Scores:
    """Return the scores of a results file of tracks, and the count `units_without_prediction`."""
    problem, _ = tracks.read_problem(tracks.read_truth(gt), results)
    return ap.evaluate(problem, ap.rank(problem)).scores | _unanswered(problem)


def box_scores(gt: Path, results: Path) -> Scores:
    """Return the scores of a results file of boxes, and the count `units_without_prediction`.

    Where the truth has NOD's two conditions, each is scored too, with how much more the lit objects score.
    """
    problem = boxes.read_problem(boxes.read_truth(gt), results)
    ranking = ap.rank(problem)
    scores = ap.evaluate(problem, ranking).scores
    by_light = {name: ap.evaluate(problem, ranking, members=own).scores for name, own in problem.truths.slices.items()}
    for metric in list(scores) if by_light else ():
        scores |= {f"{metric}_{name}": own[metric] for name, own in by_light.items()}
        scores[f"{metric}_gap"] = by_light["non_extreme"][metric].minus(by_light["extreme"][metric])
    return scores | _unanswered(problem)


def _details(evaluation: ap.Evaluation, other: ap.Evaluation | None) -> dict[str, Any]:
    details = summary(evaluation.scores)
    if other is not None:
        details["difference"] = summary(
            {name: score.minus(other.scores[name]) for name, score in evaluation.scores.items()}
        )
    curves = {name: [number(value) for value in curve] for name, curve in evaluation.curves.items()}
    return details | {
        "per_class": {name: summary(scores) for name, scores in evaluation.per_class.items()},
        "curves": {"recall": (100 * RECALLS).round().tolist(), **curves},
    }


def _report(
    read: Callable[[Path], tuple[ap.Problem, list[Frames]]],
    units: str,
    results: StrPath,
    against: StrPath | None,
    cap: int,
    keep: int | None,
    errors: bool,
) -> dict[str, Any]:
    if cap < 1 or (keep is not None and keep < 1):
        raise InputError("cap and keep must be at least 1.")
    problem, frames = read(Path(results))
    ranking = ap.rank(problem, cap, keep)
    rival = None if against is None else read(Path(against))[0]
    ranked_rival = rival and (rival, ap.rank(rival, cap, keep))

    def details(members: Flags | None) -> dict[str, Any]:
        return _details(ap.evaluate(problem, ranking, members), ranked_rival and ap.evaluate(*ranked_rival, members))

    predictions = len(problem.guesses.unit)
    report: dict[str, Any] = details(None) | {
        "slices": {name: details(members) for name, members in problem.truths.slices.items()},
        "counts": {
            units: problem.units,
            "objects": len(problem.truths.unit),
            "predictions": predictions,
            "dropped": predictions - len(ranking.order),
        },
    }
    notes = notes_on(problem, ranking, keep, units)
    if ranked_rival is not None:
        rival_notes = notes_on(*ranked_rival, keep, units)
        notes += [f"In {against}: {note}" for note in rival_notes if note not in notes]
    parts = [report, *report["slices"].values()]
    report["coverage"] = coverage(problem.units, problem.units, units_without_prediction(problem))
    report["notes"] = notes + interval_notes(*parts, *(part["difference"] for part in parts if "difference" in part))
    if errors:
        from bench.scoring.failures import explain

        failures = explain(problem, ranking, frames)
        report["errors"] = summary(failures.lost) | {"counts": failures.counts}
        if failures.identity_switches is not None:
            report["counts"]["identity_switches"] = failures.identity_switches
    return report
