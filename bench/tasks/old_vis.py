"""Video instance segmentation: train, predict, score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.data import masks
from bench.data.dark_sets import DarkFootage
from bench.data.readers import coco_masks
from bench.data.types import Pair, Videos
from bench.data.video_sets import at_side, class_names, coco_stills, vis_data
from bench.media.footage import Resizing
from bench.media.images import Size
from bench.runtime import methods, processes
from bench.runtime.progress import track
from bench.runtime.seeds import derive, rng_for
from bench.scoring.coco_json import FoundTrack, Id
from bench.scoring.estimates import Scores
from bench.scoring.objects import track_scores
from bench.scoring.score_stages import scores_stage, truth_file
from bench.stages.cache import Notes, Stage
from bench.stages.run import Run
from bench.synthesis import darkening
from bench.synthesis.darkening import Darkening
from bench.tasks import old_enhance, old_exchange
from bench.training import sampling
from bench.training.models import Feed, TrainedModel, imported, trained
from darkbench_adapters import registry
from darkbench_adapters.phases import Phase
from darkbench_adapters.plugins.external import Command, ResultsFile
from darkbench_adapters.protocols import Frame, FramesFrom, Track, VisModel, VisSample
from darkbench_adapters.vis.enhance_first import EnhanceFirst

TRACKS_KEPT = 10


def samples(
    videos: Videos, stills: Videos | None, phase: Phase, darkening: Darkening | None, seed: int
) -> Callable[[int], VisSample]:
    """The clips and their geometry follow from the seed alone, so every row sees the same ones."""
    label_of = {category.id: label for label, category in enumerate(videos.categories)}

    def sample(index: int) -> VisSample:
        rng = rng_for(seed, "clip", index)
        still = stills is not None and rng.random() < phase.stills_share
        video = sampling.in_turn((stills if stills and still else videos).videos, seed, index)
        clean, shapes, shown = sampling.labelled_clip(video, phase, rng, still=still)
        frames = clean if darkening is None else darkening.apply(clean, rng_for(seed, "dark", index))
        return VisSample(
            frames, clean, shapes, np.array([label_of[video.tracks[slot].category_id] for slot in shown], np.int64)
        )

    return sample


def trained_vis(
    run: Run, name: str, darkening: Darkening | None, *, start_only: bool = False
) -> TrainedModel[VisModel]:
    """`start_only` stops after the clean phases that all rows share."""
    train, guest = vis_data(run).train, methods.guest(name)
    if guest is not None and not guest.trains:
        return TrainedModel(name, guest.model(class_names(train)), None)  # type: ignore[arg-type]
    plainest = f"minvis-{run.backbones.cnn}"
    recipe = registry.vis_model(plainest if guest else name, run.scale.name, run.settings.head_layers)
    recipe = guest.recipe(recipe, class_names(train)) if guest else recipe

    def feed(model: VisModel, phase: Phase) -> Feed:
        used = darkening if phase.dark else None
        stills = coco_stills(run) if phase.stills_share else None
        return Feed(
            f"{train.label}, {f'darkened by {used.name}' if used else 'clean'}",
            used.settings if used else {},
            [train, stills, used.bank if used else None],
            lambda: samples(train.value, stills.value if stills else None, phase, used, derive(run.seed, phase.name)),
        )

    if start_only:
        recipe = msgspec.structs.replace(recipe, steps=tuple(step for step in recipe.steps if not step.phase.dark))
    return trained(run, name, recipe, feed, lambda: len(train.value.categories), train)


def dark_trained(run: Run, name: str, dark: DarkFootage, synthesizer: str = "ours") -> TrainedModel[VisModel]:
    return trained_vis(run, name, darkening.video_darkening(run, synthesizer, dark))


def authors_vis(run: Run, name: str, file_name: str | None = None) -> TrainedModel[VisModel]:
    """The model with the authors' own weights, given as `file_name` or under the model's name."""
    recipe, train = registry.vis_model(name, run.scale.name, run.settings.head_layers), vis_data(run).train
    model = imported(run, file_name or name, recipe.model, lambda: len(train.value.categories), train)
    return replace(model, test_side=recipe.test_side)


def ready_vis(run: Run, name: str) -> TrainedModel[Any] | None:
    """A model that knows COCO's classes, answering in the data set's; None where there is no map between them."""
    data, model = vis_data(run), registry.ready_model(name, run.scale.name)
    if data.name == "davis":  # whatever it finds is an object
        return TrainedModel(name, model.relabelled(dict.fromkeys(range(coco_masks.CLASSES), 0)), None)
    if data.name != "ytvis_2019":
        return None
    ids = [] if data.train.kind == "missing" else [category.id for category in data.train.value.categories]
    labels = {
        own: ids.index(theirs)
        for own, theirs in coco_masks.TO_YOUTUBE_VIS_2019.items()
        if theirs in ids and own not in coco_masks.TRAINING_ONLY
    }
    return TrainedModel(name, model.relabelled(labels), None)


def enhance_first(run: Run, name: str, dark: DarkFootage, segmenter: TrainedModel[Any]) -> TrainedModel[EnhanceFirst]:
    """The enhancer learns from the VIS training videos, darkened just as they are for the dark-trained models."""
    train, side = vis_data(run).train, run.settings.test_side

    def bright_only() -> list[Pair]:
        return [Pair(footage := at_side(video, side), footage) for video in train.value.videos]

    pairs = run.cache.view("pairs", train.label, {"side": side}, [train], bright_only)
    enhancer = old_enhance.trained_enhancer(run, pairs, darkening.video_darkening(run, "ours", dark))
    parts = {"enhancer": enhancer, "segmenter": segmenter}
    return TrainedModel(
        name, EnhanceFirst(enhancer.model, segmenter.model), None, segmenter.classes, segmenter.test_side, parts=parts
    )


def result_entries(tracks: Sequence[Track], video_id: Id, size: Size, category_ids: Sequence[Id]) -> list[FoundTrack]:
    return [
        FoundTrack(
            video_id,
            category_ids[found.label],
            found.score,
            [masks.from_counts(counts, size) for counts in found.masks],
        )
        for found in tracks
    ]


def find_tracks(run: Run, model: TrainedModel[Any], test: Videos, side: int | None, keep: int, file: Path) -> Notes:
    """Write a YouTube-VIS results file. Each process takes its own share of the videos."""
    if isinstance(model.model, Command | ResultsFile):
        return old_exchange.tracks(model.model, test, side, keep, file)
    ids, own, parts = [category.id for category in test.categories], processes.share(list(enumerate(test.videos))), []
    with model.running(run) as (module, conditions):
        for index, video in track(own, "predicting", len(own)) if len(own) > 1 else own:
            frames: FramesFrom = (at_side(video, side, resizing_for(model)) if side else video.footage).frames
            if len(own) == 1:
                frames = partial(_with_progress, frames, video.footage.length)
            tracks = model.model.predict(module, frames, video.size, keep)
            parts.append((index, msgspec.json.encode(result_entries(tracks, video.id, video.size, ids))[1:-1]))
    everyone = sorted(part for share in processes.gather(parts) for part in share)
    if processes.is_main():
        file.write_bytes(b"[" + b",".join(text for _, text in everyone if text) + b"]")
    return conditions | {"videos": len(everyone)}


def resizing_for(model: TrainedModel[Any]) -> Resizing:
    """Return how the model's frames are resized: as in our training, or for a given checkpoint as in its authors'."""
    return "antialiased bilinear" if model.has_authors_weights else "area"


def _with_progress(frames: FramesFrom, length: int, start: int) -> Iterator[Frame]:
    return track(frames(start), "predicting", length, done=start)


def predictions(run: Run, model: TrainedModel[Any], test: Stage[Videos], keep: int = TRACKS_KEPT) -> Stage[Path]:
    side = model.test_side or run.settings.test_side
    return run.cache.stage(
        "predict",
        f"{model.name} on {test.label}",
        {"version": 1, "side": side, "keep": keep, "resizing": resizing_for(model), **model.settings(run)},
        [*model.stages, test],
        lambda folder: find_tracks(run, model, test.value, side, keep, folder / "results.json"),
        lambda folder: folder / "results.json",
        together=True,
        needs=model.needs,
    )


def vis_scores(run: Run, model: TrainedModel[Any], test: Stage[Videos], keep: int = TRACKS_KEPT) -> Stage[Scores]:
    results = predictions(run, model, test, keep)

    def measure() -> Scores:
        with truth_file(test.value) as truth:
            return track_scores(truth, results.value)

    return scores_stage(run, results.label, {"YouTube-VIS AP": 2}, [results, test], measure)
