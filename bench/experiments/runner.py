"""From planned rows to records."""

import shlex
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.experiments.planning import Planned, figures_of
from bench.experiments.table import Cells, Row, Table
from bench.records.record import FORMAT, Record, SeedScore, record_path, write_record
from bench.runtime import processes
from bench.runtime.files import atomic_write, write_bytes
from bench.runtime.progress import say
from bench.runtime.provenance import environment
from bench.scoring.estimates import Estimate, number, over_seeds
from bench.stages.cache import Stage, digest, history_of, stops_the_run
from bench.stages.run import Run
from darkbench_adapters.weights.pretrained import WeightsUnavailable

# Raise this whenever a change makes new scores unlike old ones.
PROTOCOL = 2


class Outcome(NamedTuple):
    records: list[Record]
    failures: list[str]


def _measure(part: Cells, missing: dict[str, str]) -> dict[str, Estimate] | str:
    """The cells' scores, or why there are none. A metric without its weights does not fail its row."""
    if part.scores is None:
        return part.why_not
    if not part.scores.cache.stored(part.scores):
        for needed in part.scores.inputs:  # weights that a training lacks do fail it
            needed.cache.ensure(needed)
    needs = ", ".join(part.scores.needs)
    if needs in missing:
        return missing[needs]
    try:
        return {column: part.scores.value[name] for column, name in part.columns.items()}
    except WeightsUnavailable as error:
        missing[needs] = str(error)
        return missing[needs]


def _command(run: Run, table: Table, row: Row, seeds: list[int]) -> str:
    if table.name == "compare":
        words = ["compare", *(["--synth", row.name] if row.kind == "retrained" else [])]
    else:
        words = ["run", run.experiment or table.name, "--rows", row.name]
    words += ["--scale", run.scale.name, *(["--data", "DIR"] if run.data_root else []), "--seed", str(seeds[0])]
    words += (["--seeds", str(len(seeds))] if len(seeds) > 1 else []) + ["--validation"] * run.validation
    for key, value in run.overrides.items():
        words += ["--set", f"{key}={msgspec.json.encode(value).decode()}"]
    return shlex.join(["bench", *words, *(word for name in run.weights for word in ("--weights", f"{name}=FILE"))])


def _record(run: Run, planned: Planned, missing: dict[str, str]) -> Record:
    table, row = planned.table, planned.rows[0]
    runs: dict[str, list[Estimate]] = {}
    unavailable: dict[str, str] = {}
    unanswered: dict[str, list[float]] = {}
    used: list[Stage[Any]] = [part.submission for part in planned.parts if part.submission is not None]
    for part in planned.parts:
        scores = _measure(part, missing)
        if isinstance(scores, str):
            unavailable |= dict.fromkeys(part.columns, scores)
        elif part.scores is not None:
            used.append(part.scores)
            if count := part.scores.value.get("units_without_prediction"):
                unanswered.setdefault(next(iter(part.columns)), []).append(count.value)
            for column, score in scores.items():
                runs.setdefault(column, []).append(score)
    runs = {column: own for column, own in runs.items() if column not in unavailable}
    means, history = {column: over_seeds(own) for column, own in runs.items()}, history_of(used)
    sources = [stage.key for stage in table.sources]
    conditions = [PROTOCOL, table.name, table.data, run.scale.name, planned.seeds, run.overrides, sources]
    return Record(
        format=FORMAT,
        table=table.name,
        scale=run.scale.name,
        data=table.data + "-validation" * run.validation,
        comparison=digest(conditions),
        protocol=table.about + " The test part is held out from the training split." * run.validation,
        columns=list(table.columns),
        name=row.name,
        position=planned.position,
        kind=row.kind,
        about=row.about,
        metrics={column: number(means[column].value) if column in means else None for column in table.columns},
        intervals={column: means[column].interval() if column in means else None for column in table.columns},
        seed_spread={
            column: number(float(np.std([run.value for run in own], ddof=1)))
            for column, own in runs.items()
            if len(own) > 1
        },
        unavailable=unavailable,
        coverage=list(dict.fromkeys(count() for count in table.coverage)),
        without_prediction={column: float(np.mean(counts)) for column, counts in unanswered.items()},
        seeds=planned.seeds,
        overrides=dict(run.overrides),
        validation=run.validation,
        command=_command(run, table, row, planned.seeds),
        fingerprints={
            step.label: str(step.fingerprint or step.settings["fingerprint"])
            for step in history
            if step.kind in ("scenes", "footage") or "fingerprint" in step.settings
        },
        seconds=round(sum(step.seconds for step in history), 1),
        environment=used[-1].manifest().environment if used else environment(),
        by_seed={
            column: [SeedScore(number(run.value), [number(round(x, 6)) for x in run.left_out.tolist()]) for run in own]
            for column, own in runs.items()
        },
        stages=history,
    )


def _write_submissions(out: Path, record: Record, planned: Planned) -> None:
    results = [part.submission for part in planned.parts if part.submission is not None]
    for seed, stage in zip(record.seeds, results, strict=False):
        target = out / "submissions" / record_path(record).with_suffix(f".seed{seed}.zip")
        with atomic_write(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(stage.folder / "results.json", "results.json")
        say(f"Wrote {target} for the evaluation server.")


def execute(run: Run, rows: Sequence[Planned], out: Path) -> Outcome:
    """Each row's record is written as soon as it is whole. A row that fails does not stop the others."""
    outcome, missing, done = Outcome([], []), dict[str, str](), list[Planned]()

    @contextmanager
    def surviving(what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if processes.count() > 1 or stops_the_run(error):  # other processes cannot know, so all must stop
                raise
            expected = isinstance(error, ArithmeticError | RuntimeError | OSError)
            outcome.failures.append(f"{what}: {error if expected else repr(error)}")
            say(f"Failed: {outcome.failures[-1]}")

    for planned in rows:
        with surviving(f"{planned.table.name}, row {planned.rows[0].name}"):
            record = _record(run, planned, missing)
            if processes.is_main():
                write_record(out / "results", record)
                _write_submissions(out, record, planned)
            outcome.records.append(record)
            done.append(planned)
    for figure, planned in figures_of(done):
        with surviving(f"{planned.table.name}, figure {figure.stage.label}"):
            drawn, record = figure.stage.value, outcome.records[[own is planned for own in done].index(True)]
            if processes.is_main():
                write_bytes(out / "results" / record_path(record).with_name(drawn.name), drawn.read_bytes())
    return outcome
