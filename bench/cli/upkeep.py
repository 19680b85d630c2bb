"""`bench check`, `bench adapter` and `bench cache`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from bench.cli.options import DEFAULT_OUTPUT, Json, Names, Output, print_json
from darkbench_adapters.errors import InputError, unknown

adapter = App(name="adapter", help="Check a method against what its role asks.")
cache = App(name="cache", help="Show or prune the cache.")

Cache = Annotated[Path | None, Parameter(help="Where stages are kept (or BENCH_CACHE).")]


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

    for part in set(only) - set(suite.PARTS):
        raise unknown("part", part, suite.PARTS)
    if markdown is not None and markdown.suffix.lower() == ".json":
        raise InputError(f"{markdown}: --markdown takes a Markdown file.")
    file, found = regression.check(results, baseline, list(dict.fromkeys(only)) or suite.PARTS, update=update)
    grid, failed = regression.difference_grid(found), not update and any(own.fails for own in found)
    if update:
        grid = grid._replace(title=f"Updated {file}")
    if markdown is not None:
        with markdown.open("a", encoding="utf-8") as summary:
            summary.write("\n" + to_markdown(grid))
    if output.is_json:
        print_json({"passed": not failed, "updated": update, "metrics": [own._asdict() for own in found]})
    else:
        print_grids([grid], output.format)
    return int(failed)


@adapter.command(name="check")
def check_adapter(name: str, /, *, json: Json = False) -> int:
    """Run the conformance suite: shapes, types, seeding, and no change to the input.

    Args:
        name: A built-in method, a plug-in as path/to/file.py:Name, or an entry of bench.toml.
    """
    from bench.checks.conformance import check_adapter
    from bench.reports.grids import Grid, print_grids

    role, verdicts = check_adapter(name)
    passed = all(own.passed for own in verdicts)
    if json:
        print_json({"name": name, "role": role, "passed": passed, "checks": [own._asdict() for own in verdicts]})
    else:
        rows = [["ok" if own.passed else "FAILED", own.check, own.cause] for own in verdicts]
        print_grids([Grid(f"{name}, as a {role}".replace(" a e", " an e"), ["result", "check", "cause"], rows)])
    return int(not passed)


def _show(title: str, entries: list[Any], each: bool, json: bool) -> None:
    from bench.reports.grids import Cell, Grid, Value, print_grids

    total = sum(own.bytes for own in entries)
    if json:
        print_json({"bytes": total, "entries": [own._asdict() for own in entries]})
        return
    groups: dict[tuple[str, ...], list[Any]] = {}
    for own in entries:
        groups.setdefault((own.kind, own.state, *[f"{own.key[:8]} {own.label}"] * each), []).append(own)
    rows: list[list[Cell]] = [
        [
            *key,
            Value(len(own), 0),
            Value(sum(x.bytes for x in own) / 2**20),
            Value(sum(x.seconds for x in own) / 60),
            Value(min(x.idle_days for x in own)),
        ]
        for key, own in groups.items()
    ]
    columns = ["kind", "state", *["what"] * each, "entries", "MiB", "minutes to make", "days unused"]
    print_grids([Grid(f"{title}: {len(entries):,} entries, {total / 2**20:,.0f} MiB", columns, rows)])


@cache.command
def show(*, cache: Cache = None, each: bool = False, json: Json = False) -> None:
    """What the cache holds, by kind.

    Args:
        each: One line an entry.
    """
    from bench.stages.housekeeping import entries
    from bench.stages.run import cache_folder

    _show(str(root := cache_folder(cache)), [entry for _, entry in entries(root)], each, json)


@cache.command
def prune(*, cache: Cache = None, older_than: float = 30, dry_run: bool = False, json: Json = False) -> None:
    """Remove damaged entries, and those that no run has used for some time.

    Args:
        older_than: Days. 0 removes everything that no run is building.
        dry_run: Only say what would go.
    """
    from bench.stages import housekeeping
    from bench.stages.run import cache_folder

    if not older_than >= 0:
        raise InputError("--older-than must be at least 0.")
    removed = housekeeping.prune(cache_folder(cache), older_than, dry_run=dry_run)
    _show("Would remove" if dry_run else "Removed", removed, False, json)
