"""The enhancers of the tables: trained on real pairs, on darkened or on clean frames, or given as checkpoints."""

from dataclasses import replace
from typing import Any

from bench.data.box_sets import coco_photos
from bench.data.dark_sets import PairData, pair_data
from bench.data.types import Pair
from bench.runtime import methods
from bench.runtime.methods import THEN
from bench.scoring.coco_json import Category
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening, pair_darkening
from bench.tasks.enhancement.pretraining import UNET, pretrained_unet
from bench.tasks.enhancement.published import published_enhancer
from bench.tasks.enhancement.task import ENHANCEMENT
from bench.tasks.enhancement.task import USUAL_ENHANCER as USUAL_ENHANCER
from bench.tasks.task import FootageJob
from bench.tasks.training import recipe_of, train
from bench.training.models import TrainedModel, imported
from darkbench_adapters import registry
from darkbench_adapters.errors import InputError
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.sizes import ModelSize

REAL_PAIRS = "real-pairs"
CLEAN = "clean"


def _bright_only(pairs: Stage[list[Pair]]) -> Stage[list[Pair]]:
    def make() -> list[Pair]:
        return [Pair(pair.bright, pair.bright) for pair in pairs.value]

    return pairs.cache.view("pairs", f"{pairs.label}, bright", {"bright only": True}, [pairs], make)


def train_enhancer(
    run: Run, name: str, pairs: Stage[list[Pair]], dark: Darkening | Stage[list[Pair]] | None
) -> TrainedModel[Any]:
    """Return an enhancer trained to restore the bright side: from a synthesizer's darkening, real pairs, or itself."""
    recipe = recipe_of(run, ENHANCEMENT, methods.model(name, run.scale, ENHANCEMENT.role))
    return train(run, ENHANCEMENT, name, recipe, _bright_only(pairs), dark)


def enhancer_trained_with(run: Run, data: PairData, source: str, name: str = USUAL_ENHANCER) -> TrainedModel[Any]:
    """Return an enhancer whose training input is `real-pairs`, `clean` frames, or the named synthesizer's."""
    if source == REAL_PAIRS:
        return train_enhancer(run, name, data.train, data.train)
    return train_enhancer(run, name, data.train, None if source == CLEAN else pair_darkening(run, data, source))


def authors_enhancer(run: Run, checkpoint: str) -> TrainedModel[Any]:
    """Return SDSD-Net with a checkpoint of the authors', which has the published size at any scale."""
    return imported(run, checkpoint, registry.recipe(USUAL_ENHANCER, ModelSize.PUBLISHED))


def named_enhancer(run: Run, name: str, synthesizer: str = "ours") -> TrainedModel[Any]:
    """Return an enhancer for use outside Table 5. One that learns is that table's row, which `synthesizer` chooses."""
    method = methods.model(name, run.scale, ENHANCEMENT.role)
    if name == UNET:
        return pretrained_unet(run, coco_photos(run, "train"))
    if methods.is_published_enhancer(name):
        return published_enhancer(run, name)
    if not method.learns:
        return TrainedModel(name, recipe_of(run, ENHANCEMENT, method).model)
    if given := [checkpoint for checkpoint in method.checkpoints if checkpoint in run.weights]:
        return authors_enhancer(run, given[0])
    source = synthesizer if name == USUAL_ENHANCER else REAL_PAIRS  # as in Table 5
    return enhancer_trained_with(run, pair_data(run)[0], source, name)


def enhancer_before(model: TrainedModel[Any], enhancer: TrainedModel[Any]) -> TrainedModel[Any]:
    """Return the enhancer as a part to put before the model, or raise InputError if either runs elsewhere."""
    for part in (enhancer, model):
        if isinstance(part.adapter, Command | ResultsFile):
            raise InputError(f"{part.name} is a command or a file of results, so it cannot be joined with {THEN}.")
    # A given checkpoint of the enhancer's must not change how frames are resized for the model, or its precision.
    return replace(enhancer, imported=False)


def for_footage(run: Run, job: FootageJob) -> tuple[TrainedModel[Any], list[Category]]:
    """Return the enhancer that `bench predict` was asked for, which has no classes."""
    return named_enhancer(run, job.name, job.synthesizer), []
