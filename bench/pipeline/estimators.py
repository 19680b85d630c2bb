"""The networks that read a profile from dark footage: train, and measure their error."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from adapters import registry
from adapters.phases import Phase
from adapters.protocols import Clip, Estimator
from bench.media.footage import Footage
from bench.pipeline import clips
from bench.pipeline.cache import Stage
from bench.pipeline.labelled_data import footage_of, vis_data
from bench.pipeline.scores import scores_stage
from bench.pipeline.setup import Setup
from bench.pipeline.training import Feed, Trained, imported, trained
from bench.progress import track
from bench.scoring.estimates import Scores, groups_of, mean_of
from bench.seeds import derive, rng_for

_TRIAL_SIDE = 256  # the paper's patch


def _clean_crop(footage: Sequence[Footage], phase: Phase, seed: int, index: int) -> Clip:
    rng, source = rng_for(seed, "crop", index), clips.in_turn(footage, seed, index)
    indices = clips.choose_frames(source.length, phase, rng)
    return clips.read_crop(source, indices, phase.crop, (rng.random(), rng.random()))


def trained_estimator(setup: Setup, name: str) -> Trained[Estimator]:
    """Estimators learn from the VIS training set's clean frames, darkened with known parameters."""
    recipe = registry.estimator(name, setup.scale_name)
    if name in setup.weights:
        return imported(setup, name, registry.authors_estimator(name))
    clean = footage_of(vis_data(setup).train)

    def feed(model: Estimator, phase: Phase) -> Feed:
        seed = derive(setup.seed, phase.name)

        def sample(index: int) -> Any:
            return model.sample(_clean_crop(clean.value, phase, seed, index), rng_for(seed, "dark", index))

        return Feed(clean.label, {}, [clean], lambda: sample)

    return trained(setup, name, recipe, feed)


def estimator_errors(setup: Setup, name: str, *, constant: bool = False) -> Stage[Scores]:
    """The mean absolute error of each label on unseen videos; or that of the best constant guess."""
    estimator, clean = trained_estimator(setup, name), footage_of(vis_data(setup).test)
    phase = msgspec.structs.replace(registry.estimator(name, setup.scale_name).steps[-1].phase, crop=_TRIAL_SIDE)
    count, seed = setup.scale.estimator_trials, derive("estimator trials")

    def measure() -> Scores:
        with estimator.running(setup) as (module, _):
            trials = [
                estimator.model.trial(module, _clean_crop(clean.value, phase, seed, index), rng_for(seed, index))
                for index in track(range(count), "trials", count)
            ]
        true, found = np.stack(trials, axis=-1)
        errors = abs(true - (np.median(true, axis=1, keepdims=True) if constant else found))
        videos = [clips.in_turn(groups_of(len(clean.value)).tolist(), seed, index) for index in range(count)]
        groups = np.unique(videos, return_inverse=True)[1]
        return {key: mean_of(own, groups, (0, 1)) for key, own in zip(estimator.model.parameters, errors, strict=True)}

    label = f"{'a constant guess' if constant else name} on {clean.label}"
    settings = {"estimator errors": 1, "constant": constant, "trials": count}
    return scores_stage(setup, label, settings, [estimator.weights, clean], measure)
