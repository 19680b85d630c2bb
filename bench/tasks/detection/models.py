"""The detectors of the tables: off the shelf, or fine-tuned on real dark or on darkened images."""

from dataclasses import replace
from typing import Any

import msgspec

from bench.data.box_sets import BoxData, box_data, footage_at
from bench.data.dark_sets import DarkFootage
from bench.runtime import methods
from bench.scoring.coco_json import Category
from bench.stages.run import Run
from bench.synthesis.darkening import darkening
from bench.tasks.detection.task import DETECTION, usual_detector
from bench.tasks.enhancement.pretraining import pretrained_unet
from bench.tasks.task import FootageJob
from bench.tasks.training import only_phases, recipe_of, train
from bench.training.models import TrainedModel, imported
from darkbench_adapters.class_names import known_labels
from darkbench_adapters.detection.recipes import VARIANTS as VARIANTS
from darkbench_adapters.detection.recipes import with_variant
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.protocols import Recipe
from darkbench_adapters.registry import DEFAULT_SYNTHESIZER


def detector_name(run: Run, data: BoxData) -> str:
    """Return the name of the detector that every row starts from."""
    return run.settings.detector or data.detector or usual_detector(run)


def recipe_for(run: Run, name: str, class_names: tuple[str, ...]) -> Recipe[Any]:
    """Return the recipe that fine-tunes a detector for these classes."""
    recipe = recipe_of(run, DETECTION, methods.model(name, run.scale, DETECTION.role), lambda: class_names)
    return msgspec.structs.replace(recipe, checkpoint=name) if name in run.weights else recipe


def fine_tuned_detector(run: Run, data: BoxData, name: str, variant: str | None = None) -> TrainedModel[Any]:
    """Return a detector trained on the real dark images, perhaps as one of NOD's variants. A ready one is as it is."""
    recipe = recipe_for(run, name, data.names)
    if recipe.steps and data.train is None:
        raise InputError(f"{name} must be trained, but {data.name} has no training part.")
    parts = []
    if variant is not None:
        if variant not in VARIANTS:
            raise unknown("variant", variant, VARIANTS)
        if not recipe.steps:
            raise InputError(f"{name} cannot be trained, so it has no variant {variant}. Add it as a row with --rows.")
        recipe = with_variant(recipe, VARIANTS[variant], run.scale.models)
        if VARIANTS[variant].pretrain:
            parts.append(pretrained_unet(run, data.bright).weights)
    return train(run, DETECTION, name, recipe, data.bright, data.train, parts=parts)


def dark_trained_detector(run: Run, data: BoxData, synthesizer: str, share: float = 1.0) -> TrainedModel[Any] | None:
    """Return the detector trained on bright images that a synthesizer darkens, or None without both kinds of image.

    The synthesizer sees the dark training images, but not their labels. It darkens this share of the samples.
    """
    if data.train is None or data.bright is None:
        return None
    name = detector_name(run, data)
    recipe = recipe_for(run, name, data.names)
    side = recipe.test_side
    dark = DarkFootage(data.name, footage_at(data.train, side), True)
    applied = darkening(run, synthesizer, dark, footage_at(data.bright, side), side)
    return train(run, DETECTION, name, recipe, data.bright, replace(applied, share=share))


def adapted_detector(run: Run, data: BoxData) -> TrainedModel[Any] | None:
    """Return the detector as `bench adapt` trains it, or None without both bright and dark images."""
    assert DETECTION.adapting is not None
    return dark_trained_detector(run, data, DEFAULT_SYNTHESIZER, DETECTION.adapting.darkened_share)


def clean_trained_detector(run: Run, data: BoxData) -> TrainedModel[Any] | None:
    """Return the detector fine-tuned on the bright images without darkening, or None if there are none."""
    if data.bright is None:
        return None
    name = detector_name(run, data)
    return train(run, DETECTION, name, recipe_for(run, name, data.names), data.bright)


def detector_start(run: Run, data: BoxData) -> TrainedModel[Any] | None:
    """Return the detector after its training on bright images, or None if it has none."""
    name = detector_name(run, data)
    recipe = only_phases(recipe_for(run, name, data.names), dark=False)
    return train(run, DETECTION, name, recipe, data.bright) if recipe.steps and data.bright else None


def off_the_shelf(run: Run, name: str, class_names: tuple[str, ...]) -> TrainedModel[Any] | None:
    """Return a detector as it was published, answering with the classes of these names, or None if it never was."""
    method = methods.model(name, run.scale, DETECTION.role)
    if method.published is None:
        return None
    recipe = method.published(RecipeOptions(run.scale.models, lambda: class_names))
    if name not in run.weights:
        return TrainedModel(name, recipe.model, test_side=recipe.test_side)
    without_download = msgspec.structs.replace(recipe.model, fetch=False)
    return imported(run, name, msgspec.structs.replace(recipe, ready=without_download))


def _published_categories(model: TrainedModel[Any], wanted: tuple[str, ...]) -> list[Category]:
    """Return the wanted classes, or all that the detector has, under its own ids."""
    known = model.adapter.detector.pretrained_classes()
    ids = known_labels(wanted, known) or range(len(known))
    return list(map(Category, ids, model.adapter.class_names(), strict=True))


def for_footage(run: Run, job: FootageJob) -> tuple[TrainedModel[Any], list[Category]]:
    """Return the detector that `bench predict` was asked for, and its classes."""
    name, _, variant = job.name.partition("+")
    if not variant or methods.find(name, run.scale) is None:  # a plug-in's own name may hold a plus
        name = job.name
        variant = ""
    if not variant and (published := off_the_shelf(run, name, job.classes)):
        return published, _published_categories(published, job.classes)
    if job.classes and not methods.model(name, run.scale).learns:
        return TrainedModel(name, recipe_for(run, name, job.classes).model), job.categories
    data = box_data(run)[0]
    return fine_tuned_detector(run, data, name, variant or None), data.test.value.categories
