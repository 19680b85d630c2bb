"""The declaration of low-light enhancement."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bench.data import given_sets
from bench.data.types import Pair
from bench.media.footage import Footage, save_frames, saved_frames
from bench.scoring.enhancement import Matching, scene_scores
from bench.scoring.estimates import Scores
from bench.scoring.metrics import frame_metrics
from bench.tasks.brightening import blur_and_gamma
from bench.tasks.enhancement import exchange, output
from bench.tasks.task import Adapting, Draw, Exchange, Inference, OnFootage, Scoring, Task, Trial
from bench.tasks.trials import require
from bench.training import sampling
from darkbench_adapters.enhancement.windows import enhanced_frames, window
from darkbench_adapters.lazy import Lazy
from darkbench_adapters.method import ENHANCER
from darkbench_adapters.protocols import Clip, Enhancer, EnhanceSample, Frame, MeteredSample, VisSample

if TYPE_CHECKING:
    from torch.nn import Module

USUAL_ENHANCER = "sdsd"
_METERING_STRIDE = 8


def _sample(pairs: list[Pair], draw: Draw) -> EnhanceSample | MeteredSample:
    rng = draw.rng()
    pair = draw.pick(pairs)
    # A still gives a window of one frame, darkened once: at test time its five copies share their noise too.
    indices = window(int(rng.integers(pair.bright.length)), pair.bright.length, draw.adapter.window)
    corner = (rng.random(), rng.random())
    down, across = rng.choice([1, -1], 2)

    def crop(footage: Footage) -> Clip:
        return sampling.read_crop(footage, indices, draw.phase.crop, corner, draw.store)[:, ::down, ::across]

    bright = crop(pair.bright)
    inputs = bright if pair.dark is pair.bright else crop(pair.dark)
    sample = EnhanceSample(draw.darken(inputs), bright[len(bright) // 2])
    if not getattr(draw.adapter, "meters_frames", False):
        return sample
    # A draw darkens any clip of one length with the same profile, so a thumbnail shows the whole frame's level.
    thumbnail = np.stack([frame[::_METERING_STRIDE, ::_METERING_STRIDE] for frame in pair.dark.read(indices)])
    return MeteredSample(*sample, float(draw.darken(thumbnail).mean()))


def _predict(adapter: Enhancer, module: Module, test: list[Pair], pair: Pair, inference: Inference) -> Iterator[Frame]:
    return enhanced_frames(adapter, module, pair.dark.frames())


def _save(outputs: Iterable[tuple[int, Iterable[Frame]]], folder: Path) -> None:
    for index, frames in outputs:
        save_frames(folder / str(index), frames)


def _score(test: list[Pair], folder: Path, scoring: Scoring) -> Scores:
    scenes = [(pair.bright, saved_frames(pair.dark.name, folder / str(index))) for index, pair in enumerate(test)]
    return scene_scores(scenes, scoring.metrics, cast(Matching | None, scoring.variant), device=scoring.device)


def _score_one_frame(test: list[Pair], scoring: Scoring) -> Scores:
    frame = next(test[0].bright.frames())
    with TemporaryDirectory(prefix="darkbench-") as scratch:
        save_frames(Path(scratch), [frame])
        footage = saved_frames("trial", Path(scratch))
        return scene_scores([(footage, footage)], scoring.metrics, device=scoring.device)


def _trial_answer(adapter: Enhancer, module: Module, clip: Clip) -> Any:
    length = adapter.window if len(clip) > 1 else 1
    frame = adapter.enhance(module, np.resize(clip, (length, *clip.shape[1:])))
    require(frame.dtype == np.uint8 and frame.shape == clip.shape[1:], f"it gave {frame.dtype} {frame.shape}")
    return frame.tolist()


def _trial_batch(adapter: Enhancer, labelled_clip: Callable[..., VisSample]) -> list[Any]:
    clip = labelled_clip(frames=adapter.window)
    if getattr(adapter, "meters_frames", False):
        return [MeteredSample(clip.frames, clip.clean[0], float(clip.frames.mean()))] * 2
    return [EnhanceSample(clip.frames, clip.clean[0])] * 2


ENHANCEMENT = Task[list[Pair]](
    name="enhancement",
    version=1,
    role=ENHANCER,
    metrics=frame_metrics,
    sample=_sample,
    units=lambda pairs: pairs,
    predict=_predict,
    save=_save,
    score=_score,
    usual_method=lambda run: USUAL_ENHANCER,
    crops_frames=True,
    score_one_frame=_score_one_frame,
    exchange=Exchange(exchange.export_named, exchange.export_numbered, "", exchange.read),
    # Choosing a model trains it for this task, so that module imports this one.
    on_footage=OnFootage(
        output.check, Lazy("bench.tasks.enhancement.models:for_footage"), output.unlabelled, output.write
    ),
    trial=Trial(_trial_answer, lambda adapter, clip: clip[: adapter.window], _trial_batch),
    adapting=Adapting(
        given_sets.bright_frames,
        given_sets.test_pairs,
        ("PSNR", "SSIM"),
        darkened_share=1.0,
        plain_rival=blur_and_gamma,
    ),
)
