"""Low-light enhancement: train, enhance, score."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.data.types import Pair
from bench.media.footage import Footage, save_frames, saved_frames
from bench.runtime import processes
from bench.runtime.methods import Guest
from bench.runtime.progress import track
from bench.runtime.seeds import derive, rng_for
from bench.scoring.enhancement import Matching, scene_scores
from bench.scoring.estimates import Scores
from bench.scoring.score_stages import scores_stage
from bench.stages.cache import Notes, Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from bench.tasks import old_exchange
from bench.training import sampling
from bench.training.models import Feed, TrainedModel, trained
from darkbench_adapters import registry
from darkbench_adapters.enhancement.windows import enhanced_frames, window
from darkbench_adapters.phases import Phase
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.protocols import Enhancer, EnhanceSample
from darkbench_adapters.weights.pretrained import VGG16

ENHANCER = "sdsd"


def samples(
    pairs: Sequence[Pair],
    phase: Phase,
    darkening: Darkening | None,
    real: bool,
    seed: int,
    frames_each: int | None = None,
) -> Callable[[int], EnhanceSample]:
    def sample(index: int) -> EnhanceSample:
        rng, pair = rng_for(seed, "clip", index), sampling.in_turn(pairs, seed, index)
        # A still gives a window of one frame, darkened once: at test time its five copies share their noise too.
        indices = window(int(rng.integers(pair.bright.length)), pair.bright.length, frames_each or phase.frames)
        where, (down, across) = (rng.random(), rng.random()), rng.choice([1, -1], 2)
        bright = sampling.read_crop(pair.bright, indices, phase.crop, where)[:, ::down, ::across]
        if real:
            frames = sampling.read_crop(pair.dark, indices, phase.crop, where)[:, ::down, ::across]
        else:
            frames = bright if darkening is None else darkening.apply(bright, rng_for(seed, "dark", index))
        return EnhanceSample(frames, bright[len(bright) // 2])

    return sample


def trained_enhancer(
    run: Run,
    train: Stage[list[Pair]],
    darkening: Darkening | None,
    *,
    real: bool = False,
    guest: Guest | None = None,
) -> TrainedModel[Any]:
    """On the bright side darkened by a synthesizer, on the bright side as it is, or on the real pairs."""
    inputs = "real pairs" if real else f"darkened by {darkening.name}" if darkening else "clean"

    def feed(model: Enhancer, phase: Phase) -> Feed:
        return Feed(
            f"{train.label}, {inputs}",
            darkening.settings if darkening else {"real": real},
            [train, darkening.bank if darkening else None],
            lambda: samples(
                train.value, phase, darkening, real, derive(run.seed, phase.name), model.window if guest else None
            ),
        )

    recipe = registry.enhancer(ENHANCER, run.scale.name)
    if guest is None:
        return trained(run, ENHANCER, recipe, feed)
    return (
        trained(run, guest.name, guest.recipe(recipe), feed)
        if guest.trains
        else TrainedModel(guest.name, guest.model(), None)
    )


def enhanced(run: Run, model: TrainedModel[Any], dark: Stage[list[Footage]]) -> Stage[list[Footage]]:
    def build(folder: Path) -> Notes:
        if isinstance(model.model, Command | ResultsFile):
            return old_exchange.frames(model.model, dark.value, folder)
        own = processes.share(list(enumerate(dark.value)))
        with model.running(run) as (module, conditions):
            for index, footage in track(own, "enhancing", len(own)):
                save_frames(folder / str(index), enhanced_frames(model.model, module, footage.frames()))
        return conditions | {"videos": sum(processes.gather(len(own)))}

    def read(folder: Path) -> list[Footage]:
        return [saved_frames(footage.name, folder / str(index)) for index, footage in enumerate(dark.value)]

    settings = {"version": 1, **model.settings(run)}
    return run.cache.stage(
        "enhance", f"{model.name} on {dark.label}", settings, [*model.stages, dark], build, read, together=True
    )


def enhancement_scores(
    run: Run,
    outputs: Stage[list[Footage]],
    truth: Stage[list[Footage]],
    metrics: Sequence[str],
    matching: Matching | None,
) -> Stage[Scores]:
    def measure() -> Scores:
        return scene_scores(list(zip(truth.value, outputs.value, strict=True)), metrics, matching, device=run.device)

    settings = {"version": 2, "metrics": metrics, "matching": matching}
    needs = [VGG16] if "LPIPS" in metrics else []
    return scores_stage(run, f"{', '.join(metrics)} of {outputs.label}", settings, [outputs, truth], measure, needs)
