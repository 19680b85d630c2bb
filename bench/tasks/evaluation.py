"""Predicting and scoring for any task, whether the model runs here, as a command, or ran beforehand."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from bench.runtime import processes
from bench.runtime.extensions import code_behind
from bench.runtime.progress import track
from bench.scoring.estimates import Scores
from bench.scoring.metrics import metric_of
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Notes, Stage, digest
from bench.stages.costs import Work
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from bench.tasks.rehearsing import prediction_cost, scoring_cost, undarkened
from bench.tasks.task import Exchange, Inference, Scoring, Task
from bench.training.models import TrainedModel, describe, saved_folder
from darkbench_adapters.errors import InputError, PluginError
from darkbench_adapters.plugins.external import Command, ResultsFile


class Outputs(NamedTuple):
    """This process's share of a model's outputs. They are made as they are read."""

    by_unit: Iterable[tuple[int, Any]]  # each unit's place in the test set, and its output
    conditions: dict[str, str]


def inference_for(run: Run, task: Task[Any], model: TrainedModel[Any], keep: int | None = None) -> Inference:
    """Return how the model sees a test set of the task."""
    usual_side = task.usual_side(run) if task.usual_side else None
    return Inference(model.test_side or usual_side, keep, as_authors=model.has_authors_weights)


@contextmanager
def _external_outputs[Data](
    adapter: Command | ResultsFile, exchange: Exchange[Data], data: Data, inference: Inference
) -> Iterator[Iterable[Any]]:
    """What a command wrote wrongly fails its row, while a fault in a given file is bad input."""
    if not processes.is_main():
        yield ()
    elif isinstance(adapter, ResultsFile):
        yield exchange.read(Path(adapter.path).expanduser(), data, inference, False)
    else:
        with TemporaryDirectory(prefix="darkbench-") as scratch:
            source = Path(scratch, "input")
            target = Path(scratch, "output")
            exchange.command_input(data, inference, source)
            adapter.run(source, target)
            try:
                outputs = exchange.read(target / exchange.command_output, data, inference, True)
            except InputError as error:
                cause = str(error).replace(str(target), "{output}")
                raise PluginError(f"{' '.join(adapter.words)}: {cause}") from None
            yield outputs


@contextmanager
def predicting[Data](
    run: Run, task: Task[Data], model: TrainedModel[Any], data: Data, inference: Inference
) -> Iterator[Outputs]:
    """Yield the model's outputs on a test set. Each process takes its own share of the units."""
    if isinstance(model.adapter, Command | ResultsFile):
        if task.exchange is None:
            raise InputError(f"{model.name}: the task {task.name} takes no commands or results files.")
        with _external_outputs(model.adapter, task.exchange, data, inference) as external:
            yield Outputs(enumerate(external), {})
        return
    units = task.units(data)
    places = processes.share(list(range(len(units))))
    loaded = task.load(data, [units[place] for place in places], inference)
    if len(places) > 1:  # a lone video shows the progress of its frames instead
        loaded = track(loaded, "predicting", len(places))
    with model.running(run) as (module, conditions):
        outputs = (task.predict(model.adapter, module, data, unit, inference) for unit in loaded)
        yield Outputs(zip(places, outputs, strict=True), conditions)


def predictions[Data](
    run: Run,
    task: Task[Data],
    model: TrainedModel[Any],
    test: Stage[Data],
    *,
    keep: int | None = None,
    darkening: Darkening | None = None,
) -> Stage[Path]:
    """Return the stage whose folder holds the model's results on a test set."""
    inference = inference_for(run, task, model, keep)._replace(darkening=darkening)

    def build(folder: Path) -> Notes:
        with predicting(run, task, model, test.value, inference) as outputs:
            task.save(outputs.by_unit, folder)
        processes.gather(None)  # the folder is stored only once every process has written its share
        return outputs.conditions | {"units": len(task.units(test.value))}

    settings = {
        "task": [task.name, task.version],
        **code_behind(task),
        **inference._asdict(),
        "darkening": darkening and darkening.settings,
        **model.settings(run),
    }
    bright_test = undarkened(test)
    work = None
    if not isinstance(model.adapter, Command | ResultsFile):
        work = Work(
            digest([describe(model.adapter), inference.side, settings["precision"], bright_test.key]),
            lambda: prediction_cost(run, task, model, bright_test.value, inference._replace(darkening=None)),
        )
    label = f"{model.name} on {test.label}"
    return run.cache.stage(
        "predict",
        f"{label} darkened by {darkening.name}" if darkening else label,
        settings,
        [*model.stages, test, darkening.bank if darkening else None],
        build,
        lambda folder: folder,
        together=True,
        needs=model.needs,
        work=work,
    )


def scores[Data](
    run: Run,
    task: Task[Data],
    results: Stage[Path],
    test: Stage[Data],
    weights: tuple[str, ...] = (),
    variant: str | None = None,
) -> Stage[Scores]:
    """Return the stage with those of the task's metrics that need exactly these pretrained weights.

    Metrics that need weights are scored apart, so that a failed download leaves the others standing.
    """
    metrics = [name for name in task.metrics() if metric_of(name).weights == weights]
    scoring = Scoring(metrics, variant, run.device)

    def measure() -> Scores:
        return task.score(test.value, results.value, scoring)

    settings = {
        "task": [task.name, task.version],
        "metrics": metrics,
        "variant": variant,
        **code_behind(task, *map(metric_of, metrics)),
    }
    label = f"{', '.join(metrics)} of {results.label}" if weights else results.label
    work = None
    if weights and task.score_one_frame:
        work = Work(digest([metrics, test.key]), lambda: scoring_cost(task, test.value, scoring))
    return scores_stage(run, label, settings, [results, test], measure, weights, work=work)


def export_test_set[Data](run: Run, task: Task[Data], test: Stage[Data], folder: Path) -> None:
    """Write a test set as models see it, without its labels."""
    assert task.exchange is not None
    task.exchange.export(test.value, Inference(task.usual_side(run) if task.usual_side else None), folder)


def saved_model[Data](run: Run, task: Task[Data], model: TrainedModel[Any], test: Stage[Data]) -> Stage[Path]:
    """Return the stage that holds a trained model as a saved folder, with the classes and size that it is tested at."""
    classes = task.class_names(undarkened(test).value)
    return saved_folder(run, replace(model, test_side=inference_for(run, task, model).side), classes)
