"""Video instance segmentation: train, predict, score."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np

from adapters import registry
from adapters.enhance_first import EnhanceFirst
from adapters.phases import Phase
from adapters.protocols import Track, VisModel, VisSample
from bench import processes
from bench.data import coco, masks
from bench.data.types import Pair, Videos
from bench.media.images import Size
from bench.pipeline import clips, enhance, profiles
from bench.pipeline.cache import Notes, Stage
from bench.pipeline.dark_data import DarkFootage
from bench.pipeline.labelled_data import at_side, coco_stills, vis_data
from bench.pipeline.profiles import Darkening
from bench.pipeline.scores import scores_stage
from bench.pipeline.setup import Setup
from bench.pipeline.training import Feed, Trained, describe, imported, trained
from bench.progress import track
from bench.scoring.coco_json import FoundTrack, Id
from bench.scoring.estimates import Scores
from bench.scoring.objects import track_scores
from bench.seeds import derive, rng_for

TRACKS_KEPT = 10


def samples(
    videos: Videos, stills: Videos | None, phase: Phase, darkening: Darkening | None, seed: int
) -> Callable[[int], VisSample]:
    """The clips and their geometry follow from the seed alone, so every row sees the same ones."""
    label_of = {category.id: label for label, category in enumerate(videos.categories)}

    def sample(index: int) -> VisSample:
        rng = rng_for(seed, "clip", index)
        still = stills is not None and rng.random() < phase.stills_share
        video = clips.in_turn((stills if stills and still else videos).videos, seed, index)
        clean, shapes, shown = clips.labelled_clip(video, phase, rng, still=still)
        frames = clean if darkening is None else darkening.apply(clean, rng_for(seed, "dark", index))
        return VisSample(
            frames, clean, shapes, np.array([label_of[video.tracks[slot].category_id] for slot in shown], np.int64)
        )

    return sample


def trained_vis(setup: Setup, name: str, darkening: Darkening | None, *, start_only: bool = False) -> Trained[VisModel]:
    """`start_only` stops after the clean phases that all rows share."""
    recipe, train = registry.vis_model(name, setup.scale_name), vis_data(setup).train

    def feed(model: VisModel, phase: Phase) -> Feed:
        used = darkening if phase.dark else None
        stills = coco_stills(setup) if phase.stills_share else None
        return Feed(
            f"{train.label}, {f'darkened by {used.name}' if used else 'clean'}",
            used.settings if used else {},
            [train, stills, used.bank if used else None],
            lambda: samples(train.value, stills.value if stills else None, phase, used, derive(setup.seed, phase.name)),
        )

    if start_only:
        recipe = msgspec.structs.replace(recipe, steps=tuple(step for step in recipe.steps if not step.phase.dark))
    return trained(setup, name, recipe, feed, lambda: len(train.value.categories), train)


def dark_trained(setup: Setup, name: str, dark: DarkFootage, synthesizer: str = "ours") -> Trained[VisModel]:
    return trained_vis(setup, name, profiles.darkening(setup, synthesizer, dark, shrunk=True))


def authors_vis(setup: Setup, name: str, file_name: str | None = None) -> Trained[VisModel]:
    """The model with the authors' own weights, given as `file_name` or under the model's name."""
    recipe, train = registry.vis_model(name, setup.scale_name), vis_data(setup).train
    model = imported(setup, file_name or name, recipe.model, lambda: len(train.value.categories), train)
    return replace(model, test_side=recipe.test_side)


def ready_vis(setup: Setup, name: str) -> Trained[Any] | None:
    """A model that knows COCO's classes, answering in the data set's; None where there is no map between them."""
    data, model = vis_data(setup), registry.ready_model(name, setup.scale_name)
    if data.name == "davis":  # whatever it finds is an object
        return Trained(name, model.relabelled(dict.fromkeys(range(coco.CLASSES), 0)), None)
    if data.name != "ytvis_2019":
        return None
    ids = [] if data.train.kind == "missing" else [category.id for category in data.train.value.categories]
    labels = {
        own: ids.index(theirs)
        for own, theirs in coco.TO_YOUTUBE_VIS_2019.items()
        if theirs in ids and own not in coco.TRAINING_ONLY
    }
    return Trained(name, model.relabelled(labels), None)


def enhance_first(setup: Setup, name: str, dark: DarkFootage, segmenter: Trained[Any]) -> Trained[EnhanceFirst]:
    """The enhancer learns from the VIS training videos, darkened just as they are for the dark-trained models."""
    train, side = vis_data(setup).train, setup.scale.test_side

    def bright_only() -> list[Pair]:
        return [Pair(footage := at_side(video, side), footage) for video in train.value.videos]

    pairs = setup.cache.view("pairs", train.label, {"side": side}, [train], bright_only)
    enhancer = enhance.trained_enhancer(setup, pairs, profiles.darkening(setup, "ours", dark, shrunk=True))
    parts = {"enhancer": enhancer, "segmenter": segmenter}
    return Trained(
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


def predictions(setup: Setup, model: Trained[Any], test: Stage[Videos], keep: int = TRACKS_KEPT) -> Stage[Path]:
    """A YouTube-VIS results file. Each process predicts its own share of the videos."""
    side = model.test_side or setup.scale.test_side

    def build(folder: Path) -> Notes:
        videos, ids = test.value.videos, [category.id for category in test.value.categories]
        own, parts = processes.share(list(enumerate(videos))), []
        with model.running(setup) as (module, conditions):
            for index, video in track(own, "predicting", len(own)):
                tracks = model.model.predict(module, at_side(video, side).frames, video.size, keep)
                parts.append((index, msgspec.json.encode(result_entries(tracks, video.id, video.size, ids))[1:-1]))
        everyone = sorted(part for share in processes.gather(parts) for part in share)
        if processes.is_main():
            (folder / "results.json").write_bytes(b"[" + b",".join(text for _, text in everyone if text) + b"]")
        return conditions | {"videos": len(everyone)}

    settings: dict[str, Any] = {"version": 1, "side": side, "keep": keep, "precision": setup.scale.precision}
    if model.weights is None:
        settings["model"] = describe(model.model)
    label = f"{model.name} on {test.label}"
    return setup.cache.stage(
        "predict",
        label,
        settings,
        [model.weights, *(part.weights for part in model.parts.values()), test],
        build,
        lambda folder: folder / "results.json",
        together=True,
        needs=getattr(model.model, "needs", ()),
    )


def vis_scores(setup: Setup, model: Trained[Any], test: Stage[Videos], keep: int = TRACKS_KEPT) -> Stage[Scores]:
    results = predictions(setup, model, test, keep)

    def measure() -> Scores:
        with TemporaryDirectory() as scratch:
            truth = Path(scratch, "truth.json")
            truth.write_bytes(test.value.truth_json())
            return track_scores(truth, results.value)

    return scores_stage(setup, results.label, {"YouTube-VIS AP": 1}, [results, test], measure)
