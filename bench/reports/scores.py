"""What `bench score` found, as tables and as a plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.reports.grids import Cell, Grid, Value
from bench.runtime.files import atomic_write
from bench.scoring.metrics import metric_of

Report = Mapping[str, Any]  # what a `score_*` function returns, or a part of it such as one slice


def _cell(scores: Report, key: str, metric: str) -> Value:
    """Return the value under `key` with its interval, to the decimals that `metric` declares."""
    if key not in scores:
        return Value(None)
    return Value(scores[key], metric_of(metric).decimals, scores.get("intervals", {}).get(key))


def _metric_names(report: Report) -> list[str]:
    """Return the metrics of a report on one output, or on several ranked ones."""
    return list(report["rows"][0]["metrics"] if "rows" in report else report["intervals"])


def _notes(report: Report) -> list[str]:
    """Return the report's notes, then the metrics' variants, the floor's meaning and what was unavailable."""
    notes = list(report["notes"])
    protocol = report.get("protocol", {})
    notes += [f"{metric} uses {protocol[metric]}." for metric in _metric_names(report) if metric in protocol]
    if floor := report.get("floor"):
        notes.append(f"The floor is one half of the real scenes against the other, on {floor['samples']} frames each.")
    return notes + [f"{name} unavailable: {reason}." for name, reason in report.get("unavailable", {}).items()]


def _labelled_title(title: str, report: Report) -> str:
    """Return the title with what changes the scores' meaning, so that it stays with every line of a CSV file."""
    protocol = report.get("protocol", {})
    if protocol.get("shape") == "mask":
        return f"{title}, masks"
    if matching := protocol.get("matching"):
        return f"{title}, with {matching} matching"
    return title


def _main_notes(report: Report) -> list[str]:
    counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in report["counts"].items())
    return [f"Brackets are 95% intervals. Counts: {counts}.", *_notes(report)]


def _metrics_grid(title: str, report: Report) -> Grid:
    """Return the main table: a row for each metric, and a column for each slice, difference and floor."""
    columns: dict[str, Report] = {"score": report}
    if "difference" in report:
        columns["difference"] = report["difference"]
    for name, scores in report.get("slices", {}).items():
        columns[name] = scores
        if "difference" in scores:
            columns[f"{name} difference"] = scores["difference"]
    if floor := report.get("floor"):
        columns["real floor"] = floor
        columns["synthetic at the floor's count"] = floor["synthetic"]
    rows: list[list[Cell]] = []
    for metric in report["intervals"]:
        cells = [_cell(scores, metric, metric) for scores in columns.values()]
        rows.append([metric, *cells])
    return Grid(title, ["metric", *columns], rows, _main_notes(report))


def _class_metrics(report: Report) -> list[str]:
    """Return the main metrics, which each class has."""
    return list(next(iter(report["per_class"].values()))["intervals"])


def _classes_grid(report: Report) -> Grid:
    metrics = _class_metrics(report)
    rows: list[list[Cell]] = []
    for name, scores in report["per_class"].items():
        rows.append([name, *(_cell(scores, metric, metric) for metric in metrics)])
    return Grid("By class", ["class", *metrics], rows)


def _image_slices_grid(report: Report) -> Grid:
    metrics = _class_metrics(report)
    rows: list[list[Cell]] = []
    for name, scores in report["image_slices"].items():
        cells = [Value(scores["counts"]["images"], 0), *(_cell(scores, metric, metric) for metric in metrics)]
        if "difference" in scores:
            cells.append(_cell(scores["difference"], metrics[0], metrics[0]))
        rows.append([name, *cells])
    difference = [f"{metrics[0]} difference"] if "difference" in report else []
    return Grid("By slice of the images", ["slice", "images", *metrics, *difference], rows)


def _ranking_grid(title: str, report: Report) -> Grid:
    """Return the scores of several outputs, the best first."""
    metrics = _metric_names(report)
    rows: list[list[Cell]] = []
    for row in report["rows"]:
        scores = row["metrics"] | {"intervals": row["intervals"]}
        rows.append([row["name"], *(_cell(scores, metric, metric) for metric in metrics)])
    return Grid(title, ["output", *metrics], rows, _main_notes(report))


def _errors_grid(errors: Report) -> Grid:
    rows: list[list[Cell]] = [
        [kind, _cell(errors, kind, "AP50"), Value(count, 0)] for kind, count in errors["counts"].items()
    ]
    note = "Each is the gain from mending that kind alone, so they do not add up."
    return Grid("Why it fails", ["error", "AP50 lost", "count"], rows, [note])


def score_grids(title: str, report: Report, *, per_class: bool = False) -> list[Grid]:
    """Return the tables of a score's report: the scores with their notes, then any verdicts, slices and the rest."""
    title = _labelled_title(title, report)
    if "rows" in report:
        from bench.reports.verdict_tables import output_verdict_grids  # it is slow to import

        return [_ranking_grid(title, report), *output_verdict_grids(report)]
    grids = [_metrics_grid(title, report)]
    if "image_slices" in report:
        grids.append(_image_slices_grid(report))
    if per_class:
        grids.append(_classes_grid(report))
    if errors := report.get("errors"):
        grids.append(_errors_grid(errors))
    return grids


def grids_for_csv(report: Report) -> list[Grid]:
    """Return the coverage and the numbered notes as tables, since a CSV file has no place for a caption."""
    counts: list[list[Cell]] = [[name, Value(count, 0)] for name, count in report["coverage"].items()]
    notes: list[list[Cell]] = [[note, Value(number, 0)] for number, note in enumerate(_notes(report), start=1)]
    return [Grid("Coverage", ["units", "count"], counts), Grid("Notes", ["sentence", "note"], notes)]


def _draw_curves(axes: Any, report: Report) -> None:
    lines = [("IoU 0.5", report["curves"], "AP50"), ("IoU 0.75", report["curves"], "AP75")]
    lines += [(f"{name}, IoU 0.5", scores["curves"], "AP50") for name, scores in report["slices"].items()]
    for label, curves, metric in lines:
        axes.plot(curves["recall"], curves[metric], label=label.replace("$", r"\$"))
    axes.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 100), ylim=(0, 102))
    axes.legend()


def _draw_errors(axes: Any, report: Report) -> None:
    errors = report["errors"]
    for row, kind in enumerate(errors["counts"]):
        axes.barh(row, errors[kind] or 0, color="tab:blue")
        if interval := errors["intervals"][kind]:
            axes.hlines(row, *interval, color="black")
    labels = [f"{kind} ({count})" for kind, count in errors["counts"].items()]
    axes.set_yticks(range(len(labels)), labels)
    axes.invert_yaxis()
    switches = report["counts"].get("identity_switches")
    axes.set(xlabel="AP50 lost, with 95% intervals", title="" if switches is None else f"{switches} identity switches")


def plot_objects(report: Report, path: Path) -> None:
    """Write a plot of precision against recall, beside the AP50 that each kind of error costs."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    curve_axes, error_axes = figure.subplots(1, 2)
    _draw_curves(curve_axes, report)
    _draw_errors(error_axes, report)
    with atomic_write(path) as draft:
        figure.savefig(draft, dpi=120)
