"""From planned rows to records."""

import shlex
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.experiments.planning import Planned, figures_of
from bench.experiments.table import Cells
from bench.records.record import FORMAT, Record, SeedScore, record_path, write_record
from bench.runtime import processes
from bench.runtime.files import atomic_write, write_bytes
from bench.runtime.progress import say
from bench.runtime.provenance import environment
from bench.scoring.estimates import Estimate, number, over_seeds
from bench.stages.cache import Stage, digest, history_of, stops_the_run
from bench.stages.run import Run
from bench.tasks.results import RESULTS
from darkbench_adapters.weights.downloads import RowUnavailable, WeightsUnavailable

# Raise this whenever a change makes new scores unlike old ones.
PROTOCOL = 3


class Outcome(NamedTuple):
    """The rows that were scored, and why the others were not."""

    records: list[Record]
    failures: list[str]


@dataclass
class _RowScores:
    """What the cells of one row came to, over its seeds."""

    by_seed: dict[str, list[Estimate]] = field(default_factory=dict)  # by column
    unavailable: dict[str, str] = field(default_factory=dict)  # why a column is empty
    unanswered: dict[str, list[float]] = field(default_factory=dict)  # how many units had no prediction
    stages: list[Stage[Any]] = field(default_factory=list)


def _measure(part: Cells, missing_weights: dict[str, str]) -> dict[str, Estimate] | str:
    """Return the cells' scores, or why there are none. A metric without its weights does not fail its row."""
    if part.scores is None:
        return part.why_not
    if not part.scores.cache.stored(part.scores):
        try:
            for needed in part.scores.inputs:  # weights that a training lacks do fail it
                needed.cache.ensure(needed)
        except RowUnavailable as error:
            return str(error)
    needs = ", ".join(part.scores.needs)
    if needs in missing_weights:
        return missing_weights[needs]
    try:
        return {column: part.scores.value[name] for column, name in part.columns.items()}
    except WeightsUnavailable as error:
        missing_weights[needs] = str(error)
        return missing_weights[needs]


def _score_row(planned: Planned, missing_weights: dict[str, str]) -> _RowScores:
    found = _RowScores(stages=[part.submission for part in planned.parts if part.submission is not None])
    for part in planned.parts:
        scores = _measure(part, missing_weights)
        if isinstance(scores, str):
            found.unavailable |= dict.fromkeys(part.columns, scores)
            continue
        assert part.scores is not None
        found.stages.append(part.scores)
        if count := part.scores.value.get("units_without_prediction"):
            found.unanswered.setdefault(next(iter(part.columns)), []).append(count.value)
        for column, score in scores.items():
            found.by_seed.setdefault(column, []).append(score)
    for column in found.unavailable:  # a mean over some of the seeds would mislead
        found.by_seed.pop(column, None)
    return found


def _command(run: Run, planned: Planned) -> str:
    """Return the command that makes the row again."""
    if not planned.experiment.compares:
        words = ["bench", "run", run.experiment or planned.experiment.name, "--rows", planned.name]
    elif planned.name in run.compared:
        words = ["bench", "compare", "--synth", planned.name]
    else:
        words = ["bench", "compare"]
    words += ["--scale", run.scale.name]
    if run.data_root:
        words += ["--data", "DIR"]
    words += ["--seed", str(planned.seeds[0])]
    if len(planned.seeds) > 1:
        words += ["--seeds", str(len(planned.seeds))]
    if run.validation:
        words.append("--validation")
    for key, value in run.overrides.items():
        words += ["--set", f"{key}={msgspec.json.encode(value).decode()}"]
    for name in run.weights:
        words += ["--weights", f"{name}=FILE"]
    return shlex.join(words)


def _seed_score(estimate: Estimate) -> SeedScore:
    return SeedScore(number(estimate.value), [number(round(value, 6)) for value in estimate.left_out.tolist()])


def _protocol(run: Run, planned: Planned) -> str:
    """Return the note under the row's table."""
    sentences = [planned.table.about]
    if run.validation:
        sentences.append("The test part is held out from the training split.")
    if len(planned.seeds) > 1 and run.settings.start_seed is not None and not planned.experiment.judges_estimators:
        sentences.append(
            "The seeds share any start and estimator, so the verdicts are for those. --set start_seed=N trains others."
        )
    return " ".join(sentences)


def _record(run: Run, planned: Planned, scores: _RowScores) -> Record:
    table = planned.table
    row = planned.rows[0]
    means = {column: over_seeds(estimates) for column, estimates in scores.by_seed.items()}
    history = history_of(scores.stages)
    sources = [stage.key for stage in table.sources]
    conditions = [PROTOCOL, planned.experiment.name, table.data, run.scale.name, planned.seeds, run.overrides, sources]
    return Record(
        format=FORMAT,
        table=planned.experiment.name,
        scale=run.scale.name,
        data=f"{table.data}-validation" if run.validation else table.data,
        comparison=digest(conditions),
        protocol=_protocol(run, planned),
        columns=list(table.columns),
        name=row.name,
        position=planned.position,
        kind=row.kind,
        about=row.about,
        metrics={column: number(means[column].value) if column in means else None for column in table.columns},
        intervals={column: means[column].interval() if column in means else None for column in table.columns},
        seed_spread={
            column: number(float(np.std([estimate.value for estimate in estimates], ddof=1)))
            for column, estimates in scores.by_seed.items()
            if len(estimates) > 1
        },
        unavailable=scores.unavailable,
        coverage=list(dict.fromkeys(count() for count in table.coverage)),
        without_prediction={column: float(np.mean(counts)) for column, counts in scores.unanswered.items()},
        seeds=planned.seeds,
        overrides=dict(run.overrides),
        validation=run.validation,
        command=_command(run, planned),
        fingerprints={
            step.label: str(step.fingerprint or step.settings["fingerprint"])
            for step in history
            if step.kind in ("scenes", "footage") or "fingerprint" in step.settings
        },
        seconds=round(sum(step.seconds for step in history), 1),
        environment=scores.stages[-1].manifest().environment if scores.stages else environment(),
        by_seed={column: list(map(_seed_score, estimates)) for column, estimates in scores.by_seed.items()},
        stages=history,
    )


def _write_submissions(out: Path, record: Record, planned: Planned) -> None:
    results = [part.submission for part in planned.parts if part.submission is not None]
    for seed, stage in zip(record.seeds, results, strict=False):
        target = out / "submissions" / record_path(record).with_suffix(f".seed{seed}.zip")
        with atomic_write(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(stage.value / RESULTS, "results.json")
        say(f"Wrote {target} for the evaluation server.")


@contextmanager
def _noting_failure(what: str, failures: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if processes.count() > 1 or stops_the_run(error):  # other processes cannot know, so all must stop
            raise
        is_expected = isinstance(error, ArithmeticError | RuntimeError | OSError)
        failures.append(f"{what}: {error if is_expected else repr(error)}")
        say(f"Failed: {failures[-1]}")


def execute(run: Run, rows: Sequence[Planned], out: Path) -> Outcome:
    """Score the rows, and write each one's record as soon as it is whole. A row that fails does not stop the others."""
    failures: list[str] = []
    missing_weights: dict[str, str] = run.once("missing weights", dict)  # so that a run tries a failed download once
    records: dict[int, Record] = {}  # by the id of the planned row
    for planned in rows:
        with _noting_failure(f"{planned.experiment.name}, row {planned.name}", failures):
            record = _record(run, planned, _score_row(planned, missing_weights))
            if processes.is_main():
                write_record(out / "results", record)
                _write_submissions(out, record, planned)
            records[id(planned)] = record
    for figure, planned in figures_of([planned for planned in rows if id(planned) in records]):
        with _noting_failure(f"{planned.experiment.name}, figure {figure.stage.label}", failures):
            drawn = figure.stage.value
            if processes.is_main():
                write_bytes(
                    out / "results" / record_path(records[id(planned)]).with_name(drawn.name), drawn.read_bytes()
                )
    return Outcome(list(records.values()), failures)
