"""`bench predict`: a model on the user's own footage."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.media.finding import footage_under
from bench.runtime import methods
from bench.runtime.files import atomic_write, refuse_overwrite
from bench.scoring.coco_json import Category
from bench.stages.run import Run
from bench.tasks.catalogue import task_of
from bench.tasks.detection import enhance_first as detectors
from bench.tasks.evaluation import predicting
from bench.tasks.task import FootageJob, Inference, Task
from bench.tasks.training import recipe_of
from bench.tasks.vis import models as segmenters
from bench.training.models import TrainedModel
from darkbench_adapters.class_names import known_labels
from darkbench_adapters.errors import InputError
from darkbench_adapters.method import DETECTOR, SEGMENTER, SYNTHESIZER


def _task_for(run: Run, name: str) -> Task[Any]:
    """Return the task of a model's name, which may have `+ROW` after it."""
    method = methods.find(name, run.scale) or methods.find(name.partition("+")[0], run.scale)
    method = method or methods.model(name, run.scale)
    if method.role == SYNTHESIZER or method.is_results_file:
        raise InputError(f"{name} is no model that can be run. A synthesizer goes with `bench synth`.")
    return task_of(method)


def _saved_model(run: Run, task: Task[Any], job: FootageJob) -> tuple[TrainedModel[Any], list[Category]] | None:
    """Return the model and the classes that it is to find, if the job names a saved folder."""
    method = methods.find(job.name, run.scale)
    if method is None or method.saved_classes is None:
        return None
    known_labels(job.classes, method.saved_classes)  # refuses a class that it lacks
    job = job._replace(classes=job.classes or method.saved_classes)
    recipe = recipe_of(run, task, method, lambda: job.classes)
    return TrainedModel(job.name, recipe.model, test_side=recipe.test_side), job.categories


def _behind_enhancer(
    run: Run, task: Task[Any], job: FootageJob, enhancer: str
) -> tuple[TrainedModel[Any], list[Category]]:
    """Return the job's model behind the enhancer, and the classes that it is to find."""
    if task.role == DETECTOR:
        detector, categories = _saved_model(run, task, job) or detectors.for_footage(run, job)
        return detectors.enhance_then_detect(run, enhancer, detector, job.synthesizer), categories
    if task.role == SEGMENTER:
        segmenter, categories = _saved_model(run, task, job) or segmenters.for_footage(run, job, is_enhanced=True)
        return segmenters.enhance_first(run, None, segmenter, enhancer), categories
    raise InputError(f"{job.name}: only a detector or a segmenter can follow {enhancer}{methods.THEN}.")


def predict(
    run: Run,
    name: str,
    source: Path,
    output: Path,
    *,
    synthesizer: str,
    keep: int | None,
    least_score: float,
    classes: Sequence[str],
) -> dict[str, Any]:
    """Run a model on one video, image or folder of frames, write what it finds, and return a summary."""
    if keep is not None and keep < 1:
        raise InputError("--keep must be at least 1.")
    enhancer, model_name = methods.pipeline(name) or (None, name)
    task = _task_for(run, model_name)
    if task.on_footage is None:
        raise InputError(f"{name}: the task {task.name} does not say how to run on footage.")
    footage, *others = footage_under(source)
    if others:
        raise InputError(f"{source}: it holds {1 + len(others)} videos or folders of frames. Name one.")
    refuse_overwrite(output, source)
    synthesizer = methods.canonical_name(synthesizer)
    job = FootageJob(model_name, footage, output, synthesizer, keep, least_score, tuple(classes))
    task.on_footage.check(run, job)
    if enhancer:
        model, categories = _behind_enhancer(run, task, job, enhancer)
    else:
        model, categories = _saved_model(run, task, job) or task.on_footage.model(run, job)
    data = task.on_footage.unlabelled(footage, categories)
    inference = Inference(model.test_side, keep, as_authors=model.has_authors_weights)
    with predicting(run, task, model, data, inference) as outputs, atomic_write(output) as draft:
        summary = task.on_footage.draw(job, data, (result for _, result in outputs.by_unit), draft)
    return {"output": str(output), "model": name, "frames": footage.length, **summary}
