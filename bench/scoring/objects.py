"""Scoring a results file of tracks, boxes or masks against its ground truth."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from bench.runtime.files import StrPath
from bench.scoring import ap, boxes, tracks, voc
from bench.scoring.estimates import Estimate, Scores, coverage, differences, interval_notes, number, summary
from bench.scoring.identity import FrameOverlaps
from bench.scoring.image_slices import only_units
from bench.scoring.metrics import VOC_METRICS, BoxProtocol
from bench.scoring.notes import notes_on, units_without_prediction
from bench.scoring.precision import RECALLS, Flags, Ints, as_score, mean_over_classes
from darkbench_adapters.errors import InputError


class Rules(NamedTuple):
    """Which predictions count, and which figures are made of them."""

    cap: int = 100  # the most predictions of one class in a video or image
    keep: int | None = None  # the most of a video or image, over all classes
    protocol: BoxProtocol = "coco"
    shape: Literal["box", "mask"] = "box"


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
        lambda path: tracks.read_problem(truth, path, per_frame=errors),
        "videos",
        results,
        against,
        Rules(cap, keep, shape="mask"),
        errors,
    )


def report_on_stills(
    read: Callable[[Path], ap.Problem], results: StrPath, against: StrPath | None, rules: Rules, errors: bool
) -> dict[str, Any]:
    """Return the report on results of boxes or masks on still images, which `read` joins with their ground truth."""
    report = _report(lambda path: (read(path), []), "images", results, against, rules, errors)
    return report | {"protocol": {"rules": rules.protocol, "shape": rules.shape}}


def _coverage_score(problem: ap.Problem) -> Scores:
    """Return the number of videos or images with no prediction as a score, so that a stage can store it."""
    return {"units_without_prediction": Estimate(units_without_prediction(problem), np.empty(0))}


def track_scores(gt: Path, results: Path) -> Scores:
    """Return the scores of a results file of tracks, and the count `units_without_prediction`."""
    problem, _ = tracks.read_problem(tracks.read_truth(gt), results)
    return ap.evaluate(problem, ap.rank(problem)).scores | _coverage_score(problem)


def box_scores(gt: Path, results: Path, protocol: BoxProtocol = "coco") -> Scores:
    """Return the scores of a results file of boxes, and the count `units_without_prediction`.

    Where the truth has NOD's two conditions, each is scored too, with how much more the lit objects score. So is each
    slice of its images. Their names follow the metric's, as in `AP_extreme` and `mAP_light_low`.
    """
    problem = boxes.read_problem(boxes.read_truth(gt), results)
    ranked = _RankedResults(problem, Rules(protocol=protocol))
    overall = ranked.evaluate().scores
    by_light = {name: ranked.evaluate(members).scores for name, members in problem.ground_truth.slices.items()}
    scores = dict(overall)
    if by_light:
        for metric in overall:
            scores |= {f"{metric}_{name}": slice_scores[metric] for name, slice_scores in by_light.items()}
            scores[f"{metric}_gap"] = by_light["non_extreme"][metric].minus(by_light["extreme"][metric])
    for name, units in problem.unit_slices.items():
        scores |= {f"{metric}_{name}": score for metric, score in ranked.only(units).evaluate().scores.items()}
    return scores | _coverage_score(problem)


class _RankedResults:
    """One results file, ready to be evaluated."""

    def __init__(self, problem: ap.Problem, rules: Rules) -> None:
        self.problem = problem
        self.rules = rules
        self.ranking = ap.rank(problem, rules.cap, rules.keep)

    def only(self, units: Ints) -> _RankedResults:
        """Return the results on these videos or images alone."""
        return _RankedResults(only_units(self.problem, units), self.rules)

    def evaluate(self, members: Flags | None = None) -> ap.Evaluation:
        """Return the figures for the `members` of a slice or for all objects. VOC's, if wanted, come first."""
        evaluation = ap.evaluate(self.problem, self.ranking, members)
        voc_metrics = VOC_METRICS[self.rules.protocol]
        if not voc_metrics:
            return evaluation
        precisions = voc.class_precisions(self.problem, voc.rank_all(self.problem, self.rules.keep), members)
        by_class = {metric: precisions[metric] for metric in voc_metrics}
        scores = {metric: mean_over_classes(values) for metric, values in by_class.items()}
        return ap.Evaluation(scores | evaluation.scores, by_class | evaluation.by_class, evaluation.curves)


def _slice_report(results: _RankedResults, baseline: _RankedResults | None, members: Flags | None) -> dict[str, Any]:
    """Return the scores, classes and curves as JSON values, for the `members` of a slice or for all objects."""
    evaluation = results.evaluate(members)
    report = summary(evaluation.scores)
    if baseline is not None:
        report["difference"] = summary(differences(evaluation.scores, baseline.evaluate(members).scores))
    report["per_class"] = {}
    for label, name in enumerate(results.problem.classes):
        scores = {metric: as_score(100 * values[label]) for metric, values in evaluation.by_class.items()}
        report["per_class"][name] = summary(scores)
    curves = {metric: list(map(number, curve)) for metric, curve in evaluation.curves.items()}
    report["curves"] = {"recall": (100 * RECALLS).round().tolist(), **curves}
    return report


def _image_slice_report(results: _RankedResults, baseline: _RankedResults | None, units: Ints) -> dict[str, Any]:
    """Return the report on some of the images, with how many they are."""
    on_slice = results.only(units)
    report = _slice_report(on_slice, baseline and baseline.only(units), None)
    return report | {"counts": {"images": len(units), "objects": len(on_slice.problem.ground_truth.unit)}}


def _report(
    read: Callable[[Path], tuple[ap.Problem, list[FrameOverlaps]]],
    unit_name: str,
    results: StrPath,
    against: StrPath | None,
    rules: Rules,
    errors: bool,
) -> dict[str, Any]:
    """Return the report on a results file that `read` reads. `unit_name` is "videos" or "images"."""
    if rules.cap < 1 or (rules.keep is not None and rules.keep < 1):
        raise InputError("cap and keep must be at least 1.")
    problem, frame_overlaps = read(Path(results))
    ranked = _RankedResults(problem, rules)
    notes = notes_on(problem, ranked.ranking, rules.keep, unit_name)
    baseline = None
    if against is not None:
        baseline_problem, _ = read(Path(against))
        baseline = _RankedResults(baseline_problem, rules)
        baseline_notes = notes_on(baseline.problem, baseline.ranking, rules.keep, unit_name)
        notes += [f"In {against}: {note}" for note in baseline_notes if note not in notes]
    if VOC_METRICS[rules.protocol]:
        notes.append(voc.note(problem))

    report = _slice_report(ranked, baseline, None)
    slices = problem.ground_truth.slices
    report["slices"] = {name: _slice_report(ranked, baseline, members) for name, members in slices.items()}
    if problem.unit_slices:
        report["image_slices"] = {
            name: _image_slice_report(ranked, baseline, units) for name, units in problem.unit_slices.items()
        }
    prediction_count = len(problem.predictions.unit)
    report["counts"] = {
        unit_name: problem.units,
        "objects": len(problem.ground_truth.unit),
        "predictions": prediction_count,
        "dropped": prediction_count - len(ranked.ranking.order),
    }
    report["coverage"] = coverage(problem.units, problem.units, units_without_prediction(problem))
    summaries = [report, *report["slices"].values()]
    summaries += [scores["difference"] for scores in summaries if "difference" in scores]
    report["notes"] = notes + interval_notes(*summaries)
    if errors:
        from bench.scoring.failures import explain

        failures = explain(problem, ranked.ranking, frame_overlaps, rules.shape)
        report["errors"] = summary(failures.lost) | {"counts": failures.counts}
        if failures.identity_switches is not None:
            report["counts"]["identity_switches"] = failures.identity_switches
    return report
