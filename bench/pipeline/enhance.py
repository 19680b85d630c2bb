"""Low-light enhancement: train, enhance, score."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from adapters import registry
from adapters.exchange import Command, Given
from adapters.phases import Phase
from adapters.protocols import Enhancer, EnhanceSample
from adapters.weights import VGG16
from adapters.windows import enhanced_frames, window
from bench import processes
from bench.data.types import Pair
from bench.media.footage import Footage, save_frames, saved_frames
from bench.methods import Guest
from bench.pipeline import clips, exchange
from bench.pipeline.cache import Notes, Stage
from bench.pipeline.darkened import Darkening
from bench.pipeline.scores import scores_stage
from bench.pipeline.setup import Setup
from bench.pipeline.training import Feed, Trained, trained
from bench.progress import track
from bench.scoring.enhancement import Matching, scene_scores
from bench.scoring.estimates import Scores
from bench.seeds import derive, rng_for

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
        rng, pair = rng_for(seed, "clip", index), clips.in_turn(pairs, seed, index)
        # A still gives a window of one frame, darkened once: at test time its five copies share their noise too.
        indices = window(int(rng.integers(pair.bright.length)), pair.bright.length, frames_each or phase.frames)
        where, (down, across) = (rng.random(), rng.random()), rng.choice([1, -1], 2)
        bright = clips.read_crop(pair.bright, indices, phase.crop, where)[:, ::down, ::across]
        if real:
            frames = clips.read_crop(pair.dark, indices, phase.crop, where)[:, ::down, ::across]
        else:
            frames = bright if darkening is None else darkening.apply(bright, rng_for(seed, "dark", index))
        return EnhanceSample(frames, bright[len(bright) // 2])

    return sample


def trained_enhancer(
    setup: Setup,
    train: Stage[list[Pair]],
    darkening: Darkening | None,
    *,
    real: bool = False,
    guest: Guest | None = None,
) -> Trained[Any]:
    """On the bright side darkened by a synthesizer, on the bright side as it is, or on the real pairs."""
    inputs = "real pairs" if real else f"darkened by {darkening.name}" if darkening else "clean"

    def feed(model: Enhancer, phase: Phase) -> Feed:
        return Feed(
            f"{train.label}, {inputs}",
            darkening.settings if darkening else {"real": real},
            [train, darkening.bank if darkening else None],
            lambda: samples(
                train.value, phase, darkening, real, derive(setup.seed, phase.name), model.window if guest else None
            ),
        )

    recipe = registry.enhancer(ENHANCER, setup.scale_name)
    if guest is None:
        return trained(setup, ENHANCER, recipe, feed)
    return (
        trained(setup, guest.name, guest.recipe(recipe), feed)
        if guest.trains
        else Trained(guest.name, guest.model(), None)
    )


def enhanced(setup: Setup, model: Trained[Any], dark: Stage[list[Footage]]) -> Stage[list[Footage]]:
    def build(folder: Path) -> Notes:
        if isinstance(model.model, Command | Given):
            return exchange.frames(model.model, dark.value, folder)
        own = processes.share(list(enumerate(dark.value)))
        with model.running(setup) as (module, conditions):
            for index, footage in track(own, "enhancing", len(own)):
                save_frames(folder / str(index), enhanced_frames(model.model, module, footage.frames()))
        return conditions | {"videos": sum(processes.gather(len(own)))}

    def read(folder: Path) -> list[Footage]:
        return [saved_frames(footage.name, folder / str(index)) for index, footage in enumerate(dark.value)]

    settings = {"version": 1, **model.settings(setup)}
    return setup.cache.stage(
        "enhance", f"{model.name} on {dark.label}", settings, [*model.stages, dark], build, read, together=True
    )


def enhancement_scores(
    setup: Setup,
    outputs: Stage[list[Footage]],
    truth: Stage[list[Footage]],
    metrics: Sequence[str],
    matching: Matching | None,
) -> Stage[Scores]:
    def measure() -> Scores:
        return scene_scores(list(zip(truth.value, outputs.value, strict=True)), metrics, matching, device=setup.device)

    settings = {"version": 2, "metrics": metrics, "matching": matching}
    needs = [VGG16] if "LPIPS" in metrics else []
    return scores_stage(setup, f"{', '.join(metrics)} of {outputs.label}", settings, [outputs, truth], measure, needs)
