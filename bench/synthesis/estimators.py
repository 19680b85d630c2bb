"""The networks that read a profile from dark footage: train, and measure their error."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from bench.data.video_sets import footage_of, vis_data
from bench.media.footage import Footage
from bench.runtime.progress import track
from bench.runtime.seeds import derive, rng_for
from bench.scoring.estimates import Scores, groups_of, mean_of
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.training import sampling
from bench.training.models import Feed, TrainedModel, imported, trained
from darkbench_adapters import registry
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Clip, Estimator

_TRIAL_SIDE = 256  # the paper's patch


def _clean_crop(footage: Sequence[Footage], phase: Phase, seed: int, index: int) -> Clip:
    rng, source = rng_for(seed, "crop", index), sampling.in_turn(footage, seed, index)
    indices = sampling.choose_frames(source.length, phase, rng)
    return sampling.read_crop(source, indices, phase.crop, (rng.random(), rng.random()))


def trained_estimator(run: Run, name: str) -> TrainedModel[Estimator]:
    """Estimators learn from the VIS training set's clean frames, darkened with known parameters."""
    recipe = registry.estimator(name, run.scale.name)
    if name in run.weights:
        return imported(run, name, registry.authors_estimator(name))
    clean = footage_of(vis_data(run).train)

    def feed(model: Estimator, phase: Phase) -> Feed:
        seed = derive(run.seed, phase.name)

        def sample(index: int) -> Any:
            return model.sample(_clean_crop(clean.value, phase, seed, index), rng_for(seed, "dark", index))

        return Feed(clean.label, {}, [clean], lambda: sample)

    return trained(run, name, recipe, feed)


def estimator_errors(run: Run, name: str, *, constant: bool = False) -> Stage[Scores]:
    """The mean absolute error of each label on unseen videos; or that of the best constant guess."""
    estimator, clean = trained_estimator(run, name), footage_of(vis_data(run).test)
    phase = msgspec.structs.replace(registry.estimator(name, run.scale.name).steps[-1].phase, crop=_TRIAL_SIDE)
    count, seed = run.settings.estimator_trials, derive("estimator trials")

    def measure() -> Scores:
        with estimator.running(run) as (module, _):
            trials = [
                estimator.model.trial(module, _clean_crop(clean.value, phase, seed, index), rng_for(seed, index))
                for index in track(range(count), "trials", count)
            ]
        true, found = np.stack(trials, axis=-1)
        errors = abs(true - (np.median(true, axis=1, keepdims=True) if constant else found))
        videos = [sampling.in_turn(groups_of(len(clean.value)).tolist(), seed, index) for index in range(count)]
        groups = np.unique(videos, return_inverse=True)[1]
        return {key: mean_of(own, groups, (0, 1)) for key, own in zip(estimator.model.parameters, errors, strict=True)}

    label = f"{'a constant guess' if constant else name} on {clean.label}"
    settings = {"estimator errors": 1, "constant": constant, "trials": count}
    return scores_stage(run, label, settings, [estimator.weights, clean], measure)
