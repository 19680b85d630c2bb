"""`bench run`, `compare`, `leaderboard` and `list`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from bench.cli.options import DEFAULT_OUTPUT, DEFAULT_TRAINING, Json, Names, Output, Training, print_json


@Parameter(name="*", group="Run")
@dataclass(frozen=True)
class RunOptions:
    out: Annotated[Path, Parameter(help="Where results/ and leaderboards/ go.")] = Path()
    seed: Annotated[int, Parameter(help="The first seed.")] = 0
    seeds: Annotated[int, Parameter(help="How many times to train each row. Naming a winner takes 3.")] = 1
    validation: Annotated[bool, Parameter(help="Test on a fixed hold-out of the training data.")] = False
    executor: Annotated[
        Literal["here", "serial", "slurm", "local"],
        Parameter(help="serial keeps all in one process; slurm and local run stages as jobs."),
    ] = "here"
    dry_run: Annotated[bool, Parameter(help="List the stages and what they need; train nothing.")] = False
    fetch: Annotated[bool, Parameter(help="Download the weights that the run needs; train nothing.")] = False


_DEFAULT_RUN = RunOptions()


def _carry_out(
    names: Names, synthesizers: Names, rows: Names, how: RunOptions, training: Training, output: Output
) -> int:
    from bench.experiments import api
    from bench.experiments.request import Request, dry_run, fetch_weights
    from bench.records.verdicts import by_comparison
    from bench.reports import tables
    from bench.reports.grids import Grid, print_grids
    from bench.runtime import processes

    options = training.options() | {"seed": how.seed, "validation": how.validation, "rows": rows}
    request = Request(names, synthesizers, how.seeds, options)
    document: Any
    if how.dry_run:
        document, status = dry_run(request), 0
        states = {None: "", True: "cached", False: "to do"}
        lines = [[own["stage"], states[own["cached"]], own["label"], " ".join(own["needs"])] for own in document]
        grids = [Grid("Stages", ["stage", "state", "what", "needs"], lines)]
    elif how.fetch:
        document = fetch_weights(request)
        status = int(any(entry["error"] for entry in document))
        lines = [
            [entry["name"], "failed" if entry["error"] else "ready", entry["error"] or entry["path"]]
            for entry in document
        ]
        title = "Pretrained weights" if lines else "This run needs no pretrained weights"
        grids = [Grid(title, ["weights", "state", "where, or why not"], lines)]
    else:
        outcome = api.carry_out(request, how.out, how.executor)
        groups, status = by_comparison(outcome.records), int(bool(outcome.failures))
        document, grids = [tables.as_json(group) for group in groups], []
        for group, following in zip(groups, [*groups[1:], None], strict=False):
            last_of_table = following is None or following[0].table != group[0].table
            grids += [tables.measured_grid(group), *(tables.reported_grids(group[0].table) if last_of_table else [])]
    if processes.is_main():
        print_json(document) if output.is_json else print_grids(grids, output.format)
    return status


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


def leaderboard(*, out: Path = Path(), check: bool = False, json: Json = False) -> int:
    """Rewrite leaderboards/ from results/.

    Args:
        out: The folder that holds both.
        check: Write nothing, and exit with 1 if a page is out of date.
    """
    from bench.reports.leaderboards import stale_pages, write_leaderboards

    changed = [str(path) for path in (stale_pages(out) if check else write_leaderboards(out))]
    if json:
        print_json({"stale" if check else "written": changed})
    else:
        print(
            f"{'Out of date' if check else 'Rewrote'}: {', '.join(changed)}"
            if changed
            else "The leaderboards are current."
        )
    return int(check and bool(changed))


def list_names(*, json: Json = False) -> None:
    """List the experiments, synthesizers, models and data sets."""
    from bench.data.catalogue import DATA_SETS
    from bench.experiments.names import EXPERIMENTS
    from bench.runtime.config import read_config
    from darkbench_adapters import registry
    from darkbench_adapters.plugins.entry_points import installed

    models = {
        name: entry.summary
        for name, entry in (registry.READY_MODELS | registry.ENHANCERS | registry.ESTIMATORS).items()
    }
    for scale in ("small", "paper", "smoke"):
        models |= {name: f"{entry.summary} ({scale} scale)" for name, entry in registry.vis_models(scale).items()}
    models |= registry.DETECTORS | {f"{registry.HUB_PREFIX}OWNER/NAME": "any detection model of transformers"}
    config = read_config()
    listing = {
        "experiments": EXPERIMENTS | config.experiments.described(lambda entry: f"yours: {' '.join(entry.tables)}"),
        "synthesizers": {name: entry.summary for name, entry in registry.SYNTHESIZERS.items()},
        "models": models,
        "data_sets": {"scenes": "the embedded data, generated on first use"}
        | {name: own.holds for name, own in DATA_SETS.items()}
        | config.sets.described(lambda entry: f"yours: {entry.format}"),
        "plug_ins": installed()
        | config.adapters.described(lambda entry: entry.use or entry.predictions or " ".join(entry.command or ())),
    }
    if json:
        print_json(listing)
        return
    for title, names in ((title, names) for title, names in listing.items() if names):
        print(
            title.replace("_", " ").capitalize(),
            *(f"  {name:25} {summary}" for name, summary in names.items()),
            "",
            sep="\n",
        )
