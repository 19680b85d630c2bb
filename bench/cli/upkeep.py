"""`bench check`, `bench adapter` and `bench cache`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from bench.cli.options import DEFAULT_OUTPUT, Assignments, Json, Names, Output, print_json
from darkbench_adapters.errors import InputError, unknown

if TYPE_CHECKING:
    from bench.stages.housekeeping import Entry

_MEBIBYTE = 2**20

checks = App(name="check", help="Compare with a baseline, and exit with 1 on a regression; or check a device.")
adapter = App(name="adapter", help="Check a method against what its role asks.")
cache = App(name="cache", help="Show or prune the cache.")

Cache = Annotated[Path | None, Parameter(help="Where stages are kept (or BENCH_CACHE).")]


@checks.default
def check(
    results: Path | None = None,
    *,
    baseline: Path | None = None,
    only: Names = (),
    update: bool = False,
    markdown: Path | None = None,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Compare with a baseline, and exit with 1 on a regression.

    Args:
        results: Your own records, or what `bench score --json` printed. By default the smoke suite is run, cold.
        baseline: By default bench-baseline.json for results; for the suite, bench-suite.json or the shipped one.
        only: Some of tables noise loss tracking scoring.
        update: Accept today's values, and measure their spread.
        markdown: Add the table of differences to the end of this file.
    """
    from bench.checks import regression, suite
    from bench.reports.grids import print_grids, to_markdown

    for part in only:
        if part not in suite.PARTS:
            raise unknown("part", part, suite.PARTS)
    if markdown is not None and markdown.suffix.lower() == ".json":
        raise InputError(f"{markdown}: --markdown takes a Markdown file.")
    parts = list(dict.fromkeys(only)) or suite.PARTS
    file, differences = regression.check(results, baseline, parts, update=update)
    failed = not update and any(difference.fails for difference in differences)
    grid = regression.difference_grid(differences)
    if update:
        grid = grid._replace(title=f"Updated {file}")
    if markdown is not None:
        with markdown.open("a", encoding="utf-8") as summary:
            summary.write("\n" + to_markdown(grid))
    if output.is_json:
        metrics = [difference._asdict() for difference in differences]
        print_json({"passed": not failed, "updated": update, "metrics": metrics})
    else:
        print_grids([grid], output.format)
    return int(failed)


@checks.command(name="device")
def check_device(
    *models: str,
    device: str | None = None,
    scale: str | None = None,
    seconds: float | None = None,
    overrides: Annotated[Assignments, Parameter(name="--set")] = (),
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Time every model's training step and inference on a device, and compare them with the CPU's.

    Args:
        models: Only these.
        device: cpu, cuda, cuda:1 and so on. By default a GPU, if there is one.
        scale: The size of the models. By default paper on a GPU, and small on a CPU.
        seconds: How long each training is timed. By default 8 on a GPU, and 2 on a CPU.
        overrides: NAME=VALUE, such as micro_batch=1. Several may follow.
    """
    import msgspec

    from bench.checks.device import measuring, report
    from bench.reports.grids import print_grids
    from bench.runtime.device_notice import announce_device
    from bench.runtime.scales import PAPER, SMALL
    from bench.stages.run import make_run
    from darkbench_adapters.tensors import best_device

    if seconds is not None and not 0 <= seconds < math.inf:
        raise InputError("--seconds must be a number of at least 0.")
    on_cpu = best_device(device).type == "cpu"
    run = make_run(scale or (SMALL if on_cpu else PAPER).name, overrides=overrides, device=device, plain=True)
    announce_device(device, expects_gpu=run.scale.expects_gpu)
    usual_seconds = 2 if on_cpu else 8
    conditions, outcomes = measuring.check_device(run, models, usual_seconds if seconds is None else seconds)
    passed = all(outcome.result != "failed" for outcome in outcomes)
    if output.is_json:
        print_json({"passed": passed, "scale": run.scale.name, **conditions, "models": msgspec.to_builtins(outcomes)})
    else:
        print_grids(report.device_grids(run.scale.name, conditions, outcomes), output.format)
    return int(not passed)


@adapter.command(name="check")
def check_adapter(name: str, /, *, json: Json = False) -> int:
    """Run the conformance suite: shapes, types, seeding, and no change to the input.

    Args:
        name: A built-in method, a plug-in as path/to/file.py:Name, or an entry of bench.toml.
    """
    from bench.checks.conformance import check_adapter
    from bench.reports.grids import Grid, print_grids

    role, verdicts = check_adapter(name)
    passed = all(verdict.passed for verdict in verdicts)
    if json:
        entries = [verdict._asdict() for verdict in verdicts]
        print_json({"name": name, "role": role, "passed": passed, "checks": entries})
    else:
        article = "an" if role[0] in "aeiou" else "a"
        rows = [["ok" if verdict.passed else "FAILED", verdict.check, verdict.cause] for verdict in verdicts]
        print_grids([Grid(f"{name}, as {article} {role}", ["result", "check", "cause"], rows)])
    return int(not passed)


def _print_entries(title: str, entries: Sequence[Entry], *, each: bool, json: bool) -> None:
    """Print cache entries, with one line for each kind and state, or with `each` for each entry."""
    from bench.reports.grids import Cell, Grid, Value, print_grids

    total_bytes = sum(entry.bytes for entry in entries)
    if json:
        print_json({"bytes": total_bytes, "entries": [entry._asdict() for entry in entries]})
        return
    groups: dict[tuple[str, ...], list[Entry]] = {}
    for entry in entries:
        labels = [entry.kind, entry.state]
        if each:
            labels.append(f"{entry.key[:8]} {entry.label}")
        groups.setdefault(tuple(labels), []).append(entry)
    rows: list[list[Cell]] = [
        [
            *group_labels,
            Value(len(group), decimals=0),
            Value(sum(entry.bytes for entry in group) / _MEBIBYTE),
            Value(sum(entry.seconds for entry in group) / 60),
            Value(min(entry.idle_days for entry in group)),
        ]
        for group_labels, group in groups.items()
    ]
    label_columns = ["kind", "state", "what"] if each else ["kind", "state"]
    columns = [*label_columns, "entries", "MiB", "minutes to make", "days unused"]
    print_grids([Grid(f"{title}: {len(entries):,} entries, {total_bytes / _MEBIBYTE:,.0f} MiB", columns, rows)])


@cache.command
def show(*, cache: Cache = None, each: bool = False, json: Json = False) -> None:
    """What the cache holds, by kind.

    Args:
        each: One line an entry.
    """
    from bench.stages.housekeeping import entries
    from bench.stages.run import cache_folder

    root = cache_folder(cache)
    _print_entries(str(root), [entry for _, entry in entries(root)], each=each, json=json)


@cache.command
def prune(*, cache: Cache = None, older_than: float = 30, dry_run: bool = False, json: Json = False) -> None:
    """Remove damaged entries, and those that no run has used for some time.

    Args:
        older_than: Days. 0 removes everything that no run is building.
        dry_run: Only say what would go.
    """
    from bench.stages import housekeeping
    from bench.stages.run import cache_folder

    if not older_than >= 0:  # which also refuses NaN
        raise InputError("--older-than must be at least 0.")
    removed = housekeeping.prune(cache_folder(cache), older_than, dry_run=dry_run)
    _print_entries("Would remove" if dry_run else "Removed", removed, each=False, json=json)
