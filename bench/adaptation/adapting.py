"""From a bright set and night footage to a saved model."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.adaptation.budget import within_minutes
from bench.adaptation.inputs import Inputs, read_inputs
from bench.adaptation.outcome import Adapted, Change
from bench.data.overlap import refuse_overlap
from bench.experiments.request import as_run_options
from bench.experiments.table import scored
from bench.reports.model_cards import write_model
from bench.runtime import methods, processes
from bench.runtime.device_notice import announce_device
from bench.runtime.files import StrPath, refuse_overwrite
from bench.scoring.estimates import Scores, undefined
from bench.stages.cache import Stage, history_of
from bench.stages.run import Run, make_run
from bench.synthesis.darkening import Darkening, darkening
from bench.tasks.catalogue import task_of
from bench.tasks.task import Task
from bench.tasks.training import only_phases, recipe_of, train
from bench.training.models import TrainedModel, saved_folder
from darkbench_adapters import saved
from darkbench_adapters.class_names import share_a_class
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Recipe
from darkbench_adapters.registry import DEFAULT_SYNTHESIZER

CONTROL = "clean"  # in place of a synthesizer: the same training with no darkening
ONNX_FILE = "model.onnx"
MOST_MINUTES = 60 * 24 * 30


def _check_choices(run: Run, synth: str, like: Path | None, minutes: float | None) -> None:
    if processes.count() > 1:
        raise InputError("bench adapt trains on one device. Run it without torchrun or accelerate.")
    if synth != CONTROL:
        methods.synthesizer(synth)
        if like is None:
            raise InputError(f"Give the night footage with --like, or train the control with --synth {CONTROL}.")
    if minutes is not None:
        if not (math.isfinite(minutes) and 0 < minutes <= MOST_MINUTES):
            raise InputError(f"--minutes must be above 0, and at most {MOST_MINUTES:,}.")
        if any(key.rpartition(".")[2] == "steps" for key in run.overrides):
            raise InputError("Give either --minutes or a number of steps, not both.")


def _darkening(run: Run, task: Task[Any], inputs: Inputs, synth: str, side: int | None) -> Darkening | None:
    if synth == CONTROL:
        return None
    assert task.adapting is not None
    applied = darkening(run, synth, inputs.night_at(side), inputs.bright_footage(), side)
    return replace(applied, share=task.adapting.darkened_share)


def _onnx_file(run: Run, folder: Stage[Path]) -> Stage[Path]:
    def build(target: Path) -> None:
        from darkbench_adapters.detection.onnx_export import export_onnx

        export_onnx(folder.value, target / ONNX_FILE)

    return run.cache.stage("onnx", folder.label, {"version": 1}, [folder], build, lambda target: target / ONNX_FILE)


def _as_saved(run: Run, task: Task[Any], folder: Stage[Path], name: str, test: Stage[Any]) -> TrainedModel[Any]:
    """Return the model as its user will load it, answering with the test set's classes."""
    recipe = recipe_of(run, task, saved.saved_method(name, folder.value), lambda: task.class_names(test.value))
    return TrainedModel(name, recipe.model, test_side=recipe.test_side)


def _scores(run: Run, task: Task[Any], model: TrainedModel[Any], test: Stage[Any]) -> Scores:
    assert task.adapting is not None
    parts = scored(run, task, model, test, task.adapting.metrics)
    return {metric: part.scores.value[metric] for part in parts if part.scores for metric in part.columns}


def _before(
    run: Run, task: Task[Any], name: str, recipe: Recipe[Any], inputs: Inputs, test: Stage[Any]
) -> tuple[TrainedModel[Any] | None, str]:
    """Return what the user would have without the adaptation, if anything, and a few words for it."""
    assert task.adapting is not None
    if task.adapting.published and (published := task.adapting.published(run, name, task.class_names(test.value))):
        return replace(published, test_side=recipe.test_side), f"{name} as it was published, at the same input size"
    start = only_phases(recipe, dark=False)
    if start.steps:
        trained_start = train(run, task, name, start, inputs.bright)
        folder = saved_folder(run, trained_start, task.class_names(inputs.bright.value))
        return _as_saved(run, task, folder, name, test), f"{name} after its phases on the bright set"
    if task.adapting.plain_rival:
        return task.adapting.plain_rival(run, inputs.bright_footage()), "the plain rival, which has no network"
    return None, "empty, since its start cannot answer with these classes"


def _changes(
    run: Run, task: Task[Any], name: str, recipe: Recipe[Any], inputs: Inputs, folder: Stage[Path]
) -> Iterator[tuple[Change, str]]:
    """Yield each score before and after, with the words for what was before."""
    for light, test in inputs.tests.items():
        earlier, about = _before(run, task, name, recipe, inputs, test)
        before = _scores(run, task, earlier, test) if earlier else {}
        after = _scores(run, task, _as_saved(run, task, folder, f"adapted {name}", test), test)
        for metric in after:
            yield Change(light, metric, before.get(metric, undefined()), after[metric]), about


def _refuse_unfit_tests(run: Run, task: Task[Any], model: TrainedModel[Any], inputs: Inputs) -> None:
    """Refuse, before any training, a test set with none of the classes or with pictures that would be learnt from."""
    own = task.class_names(inputs.bright.value)
    for test in inputs.tests.values():
        wanted = task.class_names(test.value)
        if own and not share_a_class(own, wanted):
            raise InputError(
                f"{test.label}: classes are joined by name, and none of {', '.join(wanted)} is among {', '.join(own)}."
            )
        if run.settings.overlap == "refuse":
            refuse_overlap(run.cache.view("scores", test.label, {}, [*model.stages, test], lambda: None))


def adapt_model(
    run: Run,
    name: str,
    output: Path,
    *,
    bright: Path,
    like: Path | None,
    test: Path | None,
    synth: str,
    minutes: float | None,
    onnx: bool,
) -> Adapted:
    """Train a model on the bright set, partly darkened to look like the night footage, and save it as a folder."""
    started = time.monotonic()
    synth = methods.canonical_name(synth)
    _check_choices(run, synth, like, minutes)
    refuse_overwrite(output, *filter(None, (bright, like, test)))
    method = methods.model(name, run.scale)
    task = task_of(method)
    if task.adapting is None or not method.learns:
        raise InputError(f"{name} cannot be adapted. Name a detector, a VIS model or an enhancer that learns.")

    inputs = read_inputs(run, task.adapting, bright, None if synth == CONTROL else like, test)
    classes = task.class_names(inputs.bright.value)
    recipe = recipe_of(run, task, method, lambda: classes)
    if not saved.can_be_saved(recipe.model):
        raise InputError(f"{name} is a plug-in, whose code a saved folder cannot hold. Train it with `bench run`.")
    if onnx and not saved.is_transformers_model(recipe.model):
        raise InputError(f"--onnx is for detectors of transformers, such as detr, and {name} is not one.")
    side = recipe.test_side or (task.usual_side(run) if task.usual_side else None)
    recipe = Recipe(recipe.steps, name if name in run.weights and method.published else recipe.checkpoint, side)
    applied = _darkening(run, task, inputs, synth, side)
    _refuse_unfit_tests(run, task, train(run, task, name, recipe, inputs.bright, applied), inputs)

    announce_device(run.device, expects_gpu=run.scale.expects_gpu)
    if minutes is not None:
        recipe = within_minutes(run, task, recipe, inputs.bright, applied, minutes, started)
    model = train(run, task, name, recipe, inputs.bright, applied)
    folder = saved_folder(run, model, classes)
    run.cache.ensure(folder)
    extras = [_onnx_file(run, folder).value] if onnx else []
    changes = list(_changes(run, task, name, recipe, inputs, folder))

    adapted = Adapted(
        output=str(output),
        model=name,
        classes=classes,
        short_side=side,
        is_transformers_model=saved.is_transformers_model(recipe.model),
        bright=inputs.bright.label,
        synthesizer=synth,
        darkened_share=applied.share if applied else 0.0,
        steps={step.phase.name: run.phase(step.phase).steps for step in recipe.steps},
        training_minutes=sum(stage.seconds for stage in history_of(model.stages) if stage.kind == "train") / 60,
        licence=method.licence,
        before=changes[0][1] if changes else "",
        changes=[change for change, _ in changes],
    )
    scores = adapted.grid() if changes else None
    write_model(folder.value, output, f"{name}, adapted by darkbench", adapted.provenance(), scores, extras)
    return adapted


def adapt(
    model: str,
    output: StrPath,
    *,
    bright: StrPath,
    like: StrPath | None = None,
    test: StrPath | None = None,
    synth: str = DEFAULT_SYNTHESIZER,
    minutes: float | None = None,
    onnx: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Adapt a model as `bench adapt` does, and return what it prints with --json.

    Options are scale, cache, seed, device, and the dictionaries overrides and weights.
    """
    run = make_run(**as_run_options(options))
    like_path, test_path = (None if place is None else Path(place) for place in (like, test))
    adapted = adapt_model(
        run,
        model,
        Path(output),
        bright=Path(bright),
        like=like_path,
        test=test_path,
        synth=synth,
        minutes=minutes,
        onnx=onnx,
    )
    return adapted.as_json()
