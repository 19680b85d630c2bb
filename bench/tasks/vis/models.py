"""The segmenters of the tables: trained on clean or darkened video, given as checkpoints, or ready."""

from dataclasses import replace
from functools import partial
from typing import Any

from bench.data.dark_sets import DarkFootage, pooled_dark
from bench.data.types import Pair, Videos
from bench.data.video_sets import at_side, class_names, coco_stills, vis_data
from bench.runtime import methods
from bench.scoring.coco_json import Category
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening, frozen_dark, video_darkening
from bench.tasks.enhancement.models import USUAL_ENHANCER, enhancer_before, named_enhancer, train_enhancer
from bench.tasks.evaluation import inference_for
from bench.tasks.task import FootageJob
from bench.tasks.training import only_phases, recipe_of, train
from bench.tasks.vis.task import VIS, resizing
from bench.training.models import TrainedModel, imported
from darkbench_adapters.protocols import Recipe
from darkbench_adapters.vis.enhance_first import EnhanceFirst


def _recipe(run: Run, name: str) -> Recipe[Any]:
    method = methods.model(name, run.scale, VIS.role)
    return recipe_of(run, VIS, method, lambda: class_names(vis_data(run).train))


def _train(run: Run, name: str, recipe: Recipe[Any], darkening: Darkening | None) -> TrainedModel[Any]:
    return train(run, VIS, name, recipe, vis_data(run).train, darkening, stills=partial(coco_stills, run))


def clean_trained_segmenter(run: Run, name: str) -> TrainedModel[Any]:
    """Return a segmenter that is fine-tuned without darkening."""
    return _train(run, name, _recipe(run, name), None)


def dark_trained_segmenter(run: Run, name: str, dark: DarkFootage, synthesizer: str = "ours") -> TrainedModel[Any]:
    """Return a segmenter that is fine-tuned on video which a synthesizer darkens, with profiles from `dark`."""
    return _train(run, name, _recipe(run, name), video_darkening(run, synthesizer, dark))


def segmenter_start(run: Run, name: str) -> TrainedModel[Any] | None:
    """Return a segmenter after the clean phases that all rows share, or None if it starts from a checkpoint."""
    recipe = only_phases(_recipe(run, name), dark=False)
    return _train(run, name, recipe, None) if recipe.steps else None


def authors_segmenter(run: Run, name: str, checkpoint: str | None = None) -> TrainedModel[Any]:
    """Return a segmenter with the authors' weights, given as `checkpoint` or under the model's name."""
    videos = vis_data(run).train
    return imported(run, checkpoint or name, _recipe(run, name), lambda: len(videos.value.categories), videos)


def coco_segmenter(run: Run, name: str) -> TrainedModel[Any] | None:
    """Return a segmenter that knows COCO's classes, answering in the data's, or None if no map joins them."""
    data = vis_data(run)
    if data.from_coco is None:
        return None
    ids = [] if data.train.kind == "missing" else [category.id for category in data.train.value.categories]
    labels = {coco_id: ids.index(data_id) for coco_id, data_id in data.from_coco.items() if data_id in ids}
    return TrainedModel(name, _recipe(run, name).model.relabelled(labels))


def daylight_segmenter(run: Run, name: str) -> TrainedModel[Any] | None:
    """Return a segmenter that is not trained in the dark here, or None if its classes do not fit the data."""
    if name in run.weights:
        return authors_segmenter(run, name)
    if methods.model(name, run.scale, VIS.role).knows_coco:
        return coco_segmenter(run, name)
    return clean_trained_segmenter(run, name)


def _sdsd_for_videos(run: Run, dark: DarkFootage) -> TrainedModel[Any]:
    """Return SDSD-Net, trained on the VIS training videos darkened by `ours`."""
    videos = vis_data(run).train
    side = run.settings.test_side

    def bright_only() -> list[Pair]:
        resized = (at_side(video, side) for video in videos.value.videos)
        return [Pair(footage, footage) for footage in resized]

    pairs = run.cache.view("pairs", videos.label, {"side": side}, [videos], bright_only)
    return train_enhancer(run, USUAL_ENHANCER, pairs, video_darkening(run, "ours", dark))


def enhance_first(
    run: Run, dark: DarkFootage | None, segmenter: TrainedModel[Any], enhancer_name: str = USUAL_ENHANCER
) -> TrainedModel[EnhanceFirst]:
    """Return the segmenter behind an enhancer. SDSD-Net is trained with profiles from `dark`, or from all footage."""
    if enhancer_name == USUAL_ENHANCER:
        enhancer = _sdsd_for_videos(run, dark or pooled_dark(run))
    else:
        enhancer = named_enhancer(run, enhancer_name)
    enhancer = enhancer_before(segmenter, enhancer)
    return TrainedModel(
        name=f"{enhancer_name}{methods.THEN}{segmenter.name}",
        adapter=EnhanceFirst(enhancer.adapter, segmenter.adapter),
        class_count=segmenter.class_count,
        test_side=segmenter.test_side,
        parts={"enhancer": enhancer, "segmenter": segmenter},
    )


def frozen_test_set(run: Run, model: TrainedModel[Any] | None = None) -> Stage[Videos]:
    """Return the test videos darkened once by `ours`, at the scale's size or as one model must see them."""
    test = vis_data(run).test
    if model is None:
        return frozen_dark(run, test, run.settings.test_side)
    inference = inference_for(run, VIS, model)
    assert inference.side is not None
    return frozen_dark(run, test, inference.side, resizing=resizing(as_authors=inference.as_authors))


def for_footage(run: Run, job: FootageJob, *, is_enhanced: bool = False) -> tuple[TrainedModel[Any], list[Category]]:
    """Return the segmenter that `bench predict` was asked for, and its classes."""
    name = job.name
    method = methods.model(name, run.scale, VIS.role)
    if method.knows_coco:
        model = TrainedModel(name, recipe_of(run, VIS, method).model)
        categories = [Category(number, label) for number, label in enumerate(model.adapter.class_names())]
    elif not method.learns:
        categories = job.categories or vis_data(run).train.value.categories
        names = tuple(str(category.name) for category in categories)
        model = TrainedModel(name, recipe_of(run, VIS, method, lambda: names).model)
    else:
        if name in run.weights:
            model = authors_segmenter(run, name)
        elif is_enhanced:
            model = clean_trained_segmenter(run, name)
        else:
            model = dark_trained_segmenter(run, name, pooled_dark(run), job.synthesizer)
        model = replace(model, test_side=inference_for(run, VIS, model).side)
        categories = vis_data(run).train.value.categories
    return model, categories
