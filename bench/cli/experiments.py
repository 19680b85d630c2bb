"""`bench run`, `compare`, `leaderboard` and `list`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from cyclopts import Parameter

from bench.cli.options import DEFAULT_OUTPUT, DEFAULT_TRAINING, Json, Names, Output, Training, print_json
from darkbench_adapters.errors import InputError

if TYPE_CHECKING:
    from bench.experiments.request import Request
    from bench.records.record import Record
    from bench.reports.grids import Grid


@Parameter(name="*", group="Run")
@dataclass(frozen=True)
class RunOptions:
    """The options of `bench run` and `bench compare`."""

    out: Annotated[Path, Parameter(help="Where results/ and leaderboards/ go.")] = Path()
    seed: Annotated[int, Parameter(help="The first seed.")] = 0
    seeds: Annotated[int, Parameter(help="How many times to train each row. Verdicts take 2, and a winner 3.")] = 1
    validation: Annotated[bool, Parameter(help="Test on a fixed hold-out of the training data.")] = False
    executor: Annotated[
        Literal["here", "serial", "slurm", "local"],
        Parameter(help="serial keeps all in one process; slurm and local run stages as jobs."),
    ] = "here"
    save: Annotated[Path | None, Parameter(help="Write each trained row's model into this folder.")] = None
    dry_run: Annotated[bool, Parameter(help="Print a plan of what the run needs; train nothing.")] = False
    measure: Annotated[bool, Parameter(help="Print that plan after timing a few steps of each kind here.")] = False
    fetch: Annotated[bool, Parameter(help="Download the weights that the run needs; train nothing.")] = False


_DEFAULT_RUN = RunOptions()


class _Report(NamedTuple):
    document: Any  # for --json
    grids: list[Grid]
    has_failed: bool = False


def _plan_report(request: Request, how: RunOptions, output: Output) -> _Report:
    from bench.experiments.building import measure_costs
    from bench.reports.plans import plan_grids, stage_entries

    if how.measure:
        measure_costs(request, how.out, how.executor)
    plans = [part.plan() for part in request.parts()]
    if output.is_json:
        return _Report(stage_entries(plans), [])
    return _Report(None, plan_grids(plans, how.executor))


def _fetch_report(request: Request) -> _Report:
    from bench.experiments.request import fetch_weights
    from bench.reports.grids import Grid

    entries = fetch_weights(request)
    lines = [
        [entry["name"], "failed" if entry["error"] else "ready", entry["error"] or entry["path"]] for entry in entries
    ]
    title = "Pretrained weights" if lines else "This run needs no pretrained weights"
    grid = Grid(title, ["weights", "state", "where, or why not"], lines)
    return _Report(entries, [grid], any(entry["error"] for entry in entries))


def _table_grids(records: Sequence[Record]) -> list[Grid]:
    from bench.records.verdicts import by_comparison
    from bench.reports import tables
    from bench.reports.verdict_tables import verdict_grids

    grids = []
    for table, of_table in groupby(by_comparison(records), key=lambda compared: compared[0].table):
        for compared in of_table:
            grids += [tables.measured_grid(compared), *verdict_grids(compared)]
        grids += tables.reported_grids(table)
    return grids


def _table_report(request: Request, how: RunOptions, output: Output) -> _Report:
    from bench.records.verdicts import by_comparison
    from bench.reports.grids import print_grids
    from bench.reports.publishing import run_and_publish
    from bench.reports.tables import as_json
    from bench.runtime import processes

    prints_early = output.format == "table" and not output.is_json  # the other formats are one document

    def on_table(records: Sequence[Record]) -> None:
        if prints_early and processes.is_main():
            print_grids(_table_grids(records))

    outcome = run_and_publish(request, how.out, how.executor, how.save, on_table)
    document = list(map(as_json, by_comparison(outcome.records))) if output.is_json else None
    grids = [] if prints_early or output.is_json else _table_grids(outcome.records)
    return _Report(document, grids, bool(outcome.failures))


def _carry_out(
    names: Names, synthesizers: Names, rows: Names, how: RunOptions, training: Training, output: Output
) -> int:
    from bench.experiments.request import Request
    from bench.reports.grids import print_grids
    from bench.runtime import processes

    options = training.options() | {"seed": how.seed, "validation": how.validation, "rows": rows}
    request = Request(names, synthesizers, how.seeds, options)
    if how.dry_run or how.measure:
        report = _plan_report(request, how, output)
    elif how.fetch:
        report = _fetch_report(request)
    else:
        report = _table_report(request, how, output)
    if processes.is_main():
        if output.is_json:
            print_json(report.document)
        else:
            print_grids(report.grids, output.format)
    return int(report.has_failed)


def run(
    *names: str,
    rows: Names = (),
    how: RunOptions = _DEFAULT_RUN,
    training: Training = DEFAULT_TRAINING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Train, score and print experiments.

    Args:
        names: Experiments, such as table1 table3 table5. `bench list` shows all.
        rows: Only these rows. Any synthesizer or model that fits a table may be named, and plug-ins too.
    """
    return _carry_out(names, (), rows, how, training, output)


def compare(
    *,
    synth: Names = ("lv", "cui", "lin", "ours"),
    how: RunOptions = _DEFAULT_RUN,
    training: Training = DEFAULT_TRAINING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Compare synthesizers: realism, what models trained on them score, and speed.

    Args:
        synth: The synthesizers; by default lv cui lin ours.
    """
    return _carry_out((), synth, (), how, training, output)


def leaderboard(*, out: Path = Path(), check: bool = False, pdf: Path | None = None, json: Json = False) -> int:
    """Rewrite leaderboards/ from results/.

    Args:
        out: The folder that holds both.
        check: Write nothing, and exit with 1 if a page is out of date.
        pdf: Also write each plot into this folder, as PDF.
    """
    from bench.reports.leaderboards import stale_pages, write_leaderboards, write_pdf_plots

    if check and pdf:
        raise InputError("--check writes nothing, so it cannot go with --pdf.")
    plots = [str(path) for path in write_pdf_plots(out, pdf)] if pdf else []
    changed = [str(path) for path in (stale_pages(out) if check else write_leaderboards(out))]
    if json:
        print_json({"stale" if check else "written": changed + plots})
    elif changed:
        print(f"{'Out of date' if check else 'Rewrote'}: {', '.join(changed)}")
    else:
        print("The leaderboards are current.")
    if pdf and not json:
        print(f"Wrote {len(plots):,} plots into {pdf}.")
    return int(check and bool(changed))


def _names() -> dict[str, dict[str, str]]:
    """Return every name that a user can give, with a few words on it, under its heading."""
    from bench.data.catalogue import all_data_sets
    from bench.experiments.catalogue import runnable_experiments
    from bench.runtime import methods
    from bench.runtime.config import read_config
    from bench.runtime.scales import SCALES
    from darkbench_adapters.method import SYNTHESIZER
    from darkbench_adapters.plugins.entry_points import installed
    from darkbench_adapters.registry import HUB_PREFIX, hub_detector

    synthesizers = {}
    models = {}
    for method in (*methods.declared().values(), hub_detector(f"{HUB_PREFIX}OWNER/NAME")):
        scales = [scale.name for scale in SCALES.values() if scale.models is method.size]
        summary = f"{method.summary} ({' or '.join(scales)} scale)" if scales else method.summary
        if method.role == SYNTHESIZER:
            synthesizers[method.name] = summary
        else:
            models[method.name] = summary
    config = read_config()
    return {
        "experiments": {
            **{name: experiment.title for name, experiment in runnable_experiments().items()},
            **config.experiments.described(lambda entry: f"yours: {' '.join(entry.tables)}"),
        },
        "synthesizers": synthesizers,
        "models": models,
        "data_sets": {
            "scenes": "the embedded data, generated on first use",
            **{name: data_set.holds for name, data_set in all_data_sets().items()},
            **config.sets.described(lambda entry: f"yours: {entry.format or entry.path}"),
        },
        "plug_ins": {
            **installed(),
            **config.adapters.described(lambda entry: entry.use or entry.predictions or " ".join(entry.command or ())),
        },
    }


def list_names(*, json: Json = False) -> None:
    """List the experiments, synthesizers, models and data sets."""
    listing = _names()
    if json:
        print_json(listing)
        return
    for heading, names in listing.items():
        if names:
            print(heading.replace("_", " ").capitalize())
            for name, summary in names.items():
                print(f"  {name:25} {summary}")
            print()
