"""The plain rivals of every task, which brighten their input to the mean of the bright training data."""

from pathlib import Path
from typing import Any

from bench.data.selection import evenly_spaced
from bench.media.footage import Footage
from bench.stages.cache import Notes, Stage
from bench.stages.run import Run
from bench.training.models import TrainedModel, describe
from darkbench_adapters.brightening import BlurAndGamma, Brightened, TargetMean
from darkbench_adapters.weights.storing import WEIGHTS

_SCENES_MEASURED = 500  # at most; that fixes the mean to a level or two, however large the set is


def _target_mean(run: Run, bright: Stage[list[Footage]]) -> TrainedModel[TargetMean]:
    """Return the mean level of bright training footage, measured on the middle frame of each scene."""
    adapter = TargetMean()

    def build(folder: Path) -> Notes:
        scenes = evenly_spaced(bright.value, _SCENES_MEASURED)
        frames = (next(scene.chosen([scene.length // 2])) for scene in scenes)
        return {"mean": adapter.measure(frames, folder / WEIGHTS)}

    settings = {"version": 1, "model": describe(adapter), "scenes": _SCENES_MEASURED}
    label = f"the mean brightness of {bright.label}"
    # Like a profile it is learnt from footage, so that footage must not overlap the test set.
    weights = run.cache.stage("profiles", label, settings, [bright], build, lambda folder: folder / WEIGHTS)
    return TrainedModel(label, adapter, weights)


def brightened(run: Run, model: TrainedModel[Any], bright: Stage[list[Footage]]) -> TrainedModel[Brightened]:
    """Return a segmenter or a detector, with no further training, behind a gain to the mean of `bright`."""
    return TrainedModel(
        name=f"brightened-then-{model.name}",
        adapter=Brightened(model.adapter),
        class_count=model.class_count,
        test_side=model.test_side,
        parts={"target": _target_mean(run, bright), "model": model},
    )


def blur_and_gamma(run: Run, bright: Stage[list[Footage]]) -> TrainedModel[BlurAndGamma]:
    """Return the enhancer that only blurs each frame and bends it to the mean of `bright`."""
    return TrainedModel("blur and gamma", BlurAndGamma(), parts={"target": _target_mean(run, bright)})
