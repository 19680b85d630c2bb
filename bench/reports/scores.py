"""What `bench score` found, as tables and as a plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.reports.grids import Cell, Grid, Value, decimals
from bench.runtime.files import atomic_write

Report = Mapping[str, Any]


def _value(part: Report, metric: str, places: int | None = None) -> Value:
    return Value(part[metric], decimals(metric) if places is None else places, part.get("intervals", {}).get(metric))


def _notes(report: Report) -> list[str]:
    counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in report["counts"].items())
    return [f"Brackets are 95% intervals. Counts: {counts}.", *report["notes"], *_protocol_notes(report)]


def _protocol_notes(report: Report) -> list[str]:
    notes = []
    protocol = report.get("protocol", {})
    if "LPIPS" in protocol:
        notes.append(f"LPIPS uses {protocol['LPIPS']}.")
    if floor := report.get("floor"):
        notes.append(f"The floor is one half of the real scenes against the other, on {floor['samples']} frames each.")
    return notes + [f"{name} unavailable: {reason}." for name, reason in report.get("unavailable", {}).items()]


def score_grids(title: str, report: Report, *, per_class: bool = False) -> list[Grid]:
    """Return the tables of a score's report: the scores with their notes, then the classes and the errors."""
    # In the title, so that it stays with every line of a CSV file.
    if matching := report.get("protocol", {}).get("matching"):
        title = f"{title}, with {matching} matching"
    columns: dict[str, Report] = {}
    for name, part in [("score", report), *report.get("slices", {}).items()]:
        columns[name] = part
        if "difference" in part:
            columns["difference" if part is report else f"{name} difference"] = part["difference"]
    if floor := report.get("floor"):
        columns |= {"real floor": floor, "synthetic at the floor's count": floor["synthetic"]}
    rows: list[list[Cell]] = [
        [metric, *(_value(part, metric) if metric in part else Value(None) for part in columns.values())]
        for metric in report["intervals"]
    ]
    grids = [Grid(title, ["metric", *columns], rows, _notes(report))]
    if per_class:
        rows = [
            [name, *(_value(part, metric) for metric in part["intervals"])]
            for name, part in report["per_class"].items()
        ]
        grids.append(Grid("By class", ["class", "AP", "AP50", "AP75"], rows))
    if errors := report.get("errors"):
        rows = [[kind, _value(errors, kind, 1), Value(count, 0)] for kind, count in errors["counts"].items()]
        grids.append(
            Grid(
                "Why it fails",
                ["error", "AP50 lost", "count"],
                rows,
                ["Each is the gain from mending that kind alone, so they do not add up."],
            )
        )
    return grids


def grids_for_csv(report: Report) -> list[Grid]:
    """Return the coverage and the numbered notes as tables, since a CSV file has no place for a caption."""
    counts: list[list[Cell]] = [[name, Value(count, 0)] for name, count in report["coverage"].items()]
    sentences = [*report["notes"], *_protocol_notes(report)]
    notes: list[list[Cell]] = [[note, Value(number, 0)] for number, note in enumerate(sentences, start=1)]
    return [Grid("Coverage", ["units", "count"], counts), Grid("Notes", ["sentence", "note"], notes)]


def plot_objects(report: Report, path: Path) -> None:
    """Precision against recall, beside the AP50 that each kind of error costs."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    curves, bars = figure.subplots(1, 2)
    lines = [
        ("IoU 0.5", report, "AP50"),
        ("IoU 0.75", report, "AP75"),
        *((f"{name}, IoU 0.5", part, "AP50") for name, part in report["slices"].items()),
    ]
    for name, part, metric in lines:
        curves.plot(part["curves"]["recall"], part["curves"][metric], label=name.replace("$", r"\$"))
    curves.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 100), ylim=(0, 102))
    curves.legend()
    errors = report["errors"]
    for place, kind in enumerate(errors["counts"]):
        bars.barh(place, errors[kind] or 0, color="tab:blue")
        if interval := errors["intervals"][kind]:
            bars.hlines(place, *interval, color="black")
    bars.set_yticks(range(len(errors["counts"])), [f"{kind} ({count})" for kind, count in errors["counts"].items()])
    bars.invert_yaxis()
    switches = report["counts"].get("identity_switches")
    bars.set(xlabel="AP50 lost, with 95% intervals", title="" if switches is None else f"{switches} identity switches")
    with atomic_write(path) as draft:
        figure.savefig(draft, dpi=120)
