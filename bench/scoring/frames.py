"""What the scorers of frames share: streaming a scene's frames, averaging over scenes, and reporting the outputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.media.footage import Footage
from bench.media.images import read_deep
from bench.scoring.estimates import Floats, Scores, groups_of, interval_notes, mean_of, summary, undefined
from bench.scoring.fidelity import Pixels
from bench.scoring.metrics import Metric
from bench.scoring.ranking import output_names, ranked
from darkbench_adapters.errors import InputError

MAX_OUTPUTS = 100
_RUNS_OF_FRAMES = 10  # into which a single video is cut for its interval


def frames_or_paths(footage: Footage) -> Iterator[Pixels | Path]:
    """Stream frames at their stored bit depth, or the paths of plain images, which a thread can then decode."""
    if footage.size:
        return footage.frames()
    return footage.deep_frames() if footage.is_video else iter(footage.files)


def decoded(frame: Pixels | Path) -> Pixels:
    """Return the pixels of what `frames_or_paths` gave."""
    return read_deep(frame) if isinstance(frame, Path) else frame


def frame_name(footage: Footage, index: int) -> str:
    """Return what messages call a frame."""
    return f"{footage.files[0]}, frame {index}" if footage.is_video else str(footage.files[index])


def check_size(frame: Pixels, name: str, metric: str, min_side: int) -> None:
    """Refuse a frame that is too small for a metric."""
    height, width = frame.shape[:2]
    if min(height, width) < min_side:
        raise InputError(f"{name}: it is {width}x{height}, but {metric} needs {min_side} pixels a side.")


def check_output_count(outputs: Sequence[object]) -> None:
    """Refuse no output at all, and so many that they are likely a folder's images."""
    if not outputs:
        raise InputError("Give at least one output to score.")
    if len(outputs) > MAX_OUTPUTS:
        raise InputError(
            f"{len(outputs):,} outputs were given, and at most {MAX_OUTPUTS} can be ranked. "
            "To score many images together, give their folder."
        )


def scene_means(values_by_scene: Sequence[Floats], metrics: Sequence[Metric]) -> Scores:
    """Return each metric's mean over the frames of each scene, then over scenes. A scene has (frames, metrics)."""
    scenes = [values for values in values_by_scene if len(values)]
    if not scenes:
        return {metric.name: undefined() for metric in metrics}
    if len(scenes) > 1:
        values = np.array([scene_values.mean(0) for scene_values in scenes])
        groups = groups_of(len(scenes))
    else:  # within one video, runs of frames are the nearest thing to independent units
        values = scenes[0]
        groups = np.arange(len(values)) * min(_RUNS_OF_FRAMES, len(values)) // len(values)
    return {metric.name: mean_of(values[:, column], groups, metric.bounds) for column, metric in enumerate(metrics)}


def outputs_report(outputs: Sequence[Path], scores: Sequence[Scores], metrics: Sequence[str]) -> dict[str, Any]:
    """Return the scores of one output as flat JSON values, or those of several ranked. `notes` tells of intervals."""
    complete = [{name: of_output.get(name, undefined()) for name in metrics} for of_output in scores]
    notes = interval_notes(*map(summary, complete))
    if len(outputs) == 1:
        return summary(complete[0]) | {"notes": notes}
    return ranked(dict(zip(output_names(outputs), complete, strict=True))) | {"notes": notes}
