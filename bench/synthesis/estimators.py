"""The networks that read a profile from dark footage: training them, and measuring their error."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from bench.data.video_sets import footage_of, vis_data
from bench.media.footage import Footage
from bench.runtime import methods
from bench.runtime.progress import track
from bench.runtime.seeds import derive, rng_for
from bench.scoring.estimates import Scores, groups_of, mean_of
from bench.scoring.metrics import metric_of
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.training import sampling
from bench.training.models import Feed, TrainedModel, imported, trained
from darkbench_adapters.method import ESTIMATOR, RecipeOptions
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Clip, Estimator, Recipe

_TRIAL_SIDE = 256  # the paper's patch


def estimator_recipe(run: Run, name: str) -> Recipe[Estimator]:
    """Return an estimator's recipe at the run's scale."""
    recipe: Recipe[Estimator] = methods.model(name, run.scale, ESTIMATOR).make(RecipeOptions(run.scale.models))
    return recipe


def _clean_crop(videos: Sequence[Footage], phase: Phase, seed: int, index: int) -> Clip:
    rng = rng_for(seed, "crop", index)
    video = sampling.item_for_sample(videos, seed, index)
    indices = sampling.choose_frames(video.length, phase, rng)
    return sampling.read_crop(video, indices, phase.crop, (rng.random(), rng.random()))


def estimator_sample(adapter: Estimator, videos: Sequence[Footage], phase: Phase, seed: int, index: int) -> Any:
    """Return an estimator's training sample of that number: a crop of the clean videos, darkened at random."""
    return adapter.sample(_clean_crop(videos, phase, seed, index), rng_for(seed, "dark", index))


def trained_estimator(run: Run, name: str) -> TrainedModel[Estimator]:
    """Return an estimator with its given checkpoint, or trained on the VIS training set with known darkening."""
    method = methods.model(name, run.scale, ESTIMATOR)
    if method.published and name in run.weights:
        return imported(run, name, method.published(RecipeOptions(run.scale.models)))
    clean = footage_of(vis_data(run).train)

    def feed(adapter: Estimator, phase: Phase) -> Feed:
        return Feed(clean.label, {}, [clean], lambda seed: partial(estimator_sample, adapter, clean.value, phase, seed))

    return trained(run.for_shared_training(), name, estimator_recipe(run, name), feed)


def estimator_errors(run: Run, name: str, *, constant: bool = False) -> Stage[Scores]:
    """Return the mean absolute error of each label on unseen videos: the estimator's, or the best constant guess's."""
    estimator = trained_estimator(run, name)
    clean = footage_of(vis_data(run).test)
    phase = msgspec.structs.replace(estimator_recipe(run, name).steps[-1].phase, crop=_TRIAL_SIDE)
    count = run.settings.estimator_trials
    seed = derive("estimator trials")

    def measure() -> Scores:
        with estimator.running(run) as (module, _):
            trials = [
                estimator.adapter.trial(module, _clean_crop(clean.value, phase, seed, index), rng_for(seed, index))
                for index in track(range(count), "trials", count)
            ]
        truth, estimates = np.stack(trials, axis=-1)
        if constant:
            estimates = np.median(truth, axis=1, keepdims=True)
        video_groups = groups_of(len(clean.value)).tolist()
        trial_groups = [sampling.item_for_sample(video_groups, seed, index) for index in range(count)]
        groups = np.unique(trial_groups, return_inverse=True)[1]
        return {
            parameter: mean_of(errors, groups, metric_of(parameter).bounds)
            for parameter, errors in zip(estimator.adapter.parameters, abs(truth - estimates), strict=True)
        }

    label = f"{'a constant guess' if constant else name} on {clean.label}"
    settings = {"estimator errors": 1, "constant": constant, "trials": count}
    return scores_stage(run, label, settings, [estimator.weights, clean], measure)
