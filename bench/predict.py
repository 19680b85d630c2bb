"""`bench predict`: a model's tracks on a user's footage, as a results file and an overlay video."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from adapters import registry
from adapters.errors import InputError, unknown
from adapters.protocols import Frame, Track
from bench.data import masks
from bench.data.types import Labelled, Videos
from bench.files import refuse_overwrite, whole
from bench.media import video
from bench.media.footage import footage_under
from bench.media.images import with_short_side
from bench.pipeline import enhance, vis
from bench.pipeline.checks import checked_videos
from bench.pipeline.dark_data import pooled_dark
from bench.pipeline.labelled_data import vis_data
from bench.pipeline.setup import Setup
from bench.pipeline.training import Trained
from bench.progress import track
from bench.scoring.coco_json import Category

_OPACITY = 0.45
_OVERLAY_QUALITY = 20


def _model(setup: Setup, name: str, synthesizer: str) -> tuple[Trained[Any], list[Category]]:
    own, trainable = name.removeprefix(f"{enhance.ENHANCER}-then-"), registry.vis_models(setup.scale_name)
    if own in registry.READY_MODELS:
        model = Trained(own, registry.ready_model(own, setup.scale_name), None)
        categories = [Category(number, label) for number, label in enumerate(model.model.class_names())]
    elif own in trainable:
        if own in setup.weights:
            model = vis.authors_vis(setup, own)
        elif own == name:
            model = vis.dark_trained(setup, own, pooled_dark(setup), synthesizer)
        else:  # after an enhancer, the segmenter is one that knows only bright video
            model = vis.trained_vis(setup, own, None)
        model = replace(model, test_side=model.test_side or setup.scale.test_side)
        categories = vis_data(setup).train.value.categories
    else:
        raise unknown(f"{setup.scale_name}-scale model", own, [*registry.READY_MODELS, *trainable])
    return model if own == name else vis.enhance_first(setup, name, pooled_dark(setup), model), categories


def _colour(number: int) -> tuple[int, ...]:
    hue = np.array([[[number * 67 % 180, 220, 255]]], np.uint8)
    return tuple(cv2.cvtColor(hue, cv2.COLOR_HSV2RGB)[0, 0].tolist())


def overlay(frame: Frame, index: int, tracks: Sequence[Track], categories: Sequence[Category]) -> Frame:
    """Each track keeps its colour and number through the video."""
    picture, size = frame.copy(), (frame.shape[0], frame.shape[1])
    scale = max(0.35, min(size) / 900)
    for number, found in reversed(list(enumerate(tracks))):
        mask = np.ascontiguousarray(masks.decode(masks.from_counts(found.masks[index], size), size))
        if not mask.any():
            continue
        colour = _colour(number)
        picture[mask] = (1 - _OPACITY) * frame[mask] + _OPACITY * np.array(colour)
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        cv2.rectangle(picture, (left, top), (left + width - 1, top + height - 1), colour)
        label = f"{number + 1} {categories[found.label].name} {found.score:.0%}"
        cv2.putText(
            picture,
            label,
            (left + 2, max(top - 4, round(28 * scale))),
            cv2.FONT_HERSHEY_SIMPLEX,
            scale,
            colour,
            1,
            cv2.LINE_AA,
        )
    return picture


def _worth_drawing(tracks: Sequence[Track], least: float) -> list[Track]:
    """Best first, and one class for each mask track."""
    distinct: dict[tuple[str | None, ...], Track] = {}
    for found in sorted(tracks, key=lambda found: -found.score):
        if found.score >= least:
            distinct.setdefault(tuple(found.masks), found)
    return list(distinct.values())


def predict(
    setup: Setup, name: str, source: Path, output: Path, *, synthesizer: str, keep: int, least_score: float
) -> dict[str, Any]:
    if keep < 1:
        raise InputError("--keep must be at least 1.")
    footage, *others = footage_under(source)
    if others:
        raise InputError(f"{source}: it holds {1 + len(others)} videos or folders of frames. Name one.")
    if output.suffix.lower() in video.SUFFIXES | {".json"}:
        raise InputError(f"{output}: the output is a folder, which gets results.json and overlay.mp4.")
    refuse_overwrite(output, source)
    height, width = next(footage.frames()).shape[:2]
    whole_video = Labelled(footage, 1, (height, width), [])
    checked_videos(setup.cache, source.name, Videos([whole_video], []))
    model, categories = _model(setup, name, synthesizer)
    seen = replace(footage, size=with_short_side((height, width), model.test_side)) if model.test_side else footage

    def frames_from(start: int) -> Iterator[Frame]:
        return track(seen.frames(start), "predicting", footage.length, done=start)

    with model.running(setup) as (module, _):
        tracks = model.model.predict(module, frames_from, (height, width), keep)
    shown = _worth_drawing(tracks, least_score)
    drawn = footage.transformed(lambda index, frame: overlay(frame, index, shown, categories))
    with whole(output) as draft:
        draft.mkdir()
        (draft / "results.json").write_bytes(
            msgspec.json.encode(vis.result_entries(tracks, 1, (height, width), [c.id for c in categories]))
        )
        (draft / "video.json").write_bytes(Videos([whole_video], categories).truth_json({"format": 1, "model": name}))
        video.write_video(
            draft / "overlay.mp4", track(drawn, "drawing", footage.length), footage.timing, _OVERLAY_QUALITY
        )
    listed = [{"class": categories[found.label].name, "score": found.score} for found in shown]
    return {"output": str(output), "model": name, "frames": footage.length, "tracks": len(tracks), "drawn": listed}
