"""`bench figure`: a grid of inputs, methods and truth, on scenes that a rule picks."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import cv2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Rectangle

from bench.experiments.building import checked_parts
from bench.experiments.figures.drawing import plain
from bench.experiments.figures.scenes import READERS, Focus, Panel, Reader, Scene, View
from bench.experiments.planning import Planned
from bench.experiments.request import Request
from bench.media.images import Size
from bench.runtime import methods
from bench.runtime.files import atomic_write, refuse_overwrite
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.tasks.drawing import Mark, display_gain, overlay
from darkbench_adapters.errors import InputError, unknown
from darkbench_adapters.protocols import Frame

_SUFFIXES = (".png", ".pdf", ".jpg", ".jpeg")
_USUAL_ROW_COUNT = 6
_CROP_SIDES = (1 / 3, 2 / 3)  # the least and the most, as shares of the frame
_CROP_MARGIN = 1.25  # times the extent of its object
_PANEL_PIXELS = 480  # wide
_PANEL_INCHES = 2.0
_LINES_OF_TEXT = 16  # in a panel, which is printed small
_WHOLE = (0.0, 0.0, 1.0)

type Window = tuple[float, float, float]  # left, top and side, as shares of the frame


class Predicted(NamedTuple):
    """A row's predictions, with the test set that they are for."""

    row: Planned
    results: Stage[Path]
    test: Stage[Any]

    @property
    def task(self) -> str:
        """The name of its task."""
        return str(self.results.settings["task"][0])


def _predicted(row: Planned) -> Predicted | None:
    """Return the predictions behind a row's first scores, or None if there are none that can be drawn."""
    scores = row.rows[0].cells[0].scores
    if scores is None or scores.inputs[0].kind != "predict" or scores.inputs[0].settings["darkening"]:
        return None
    predicted = Predicted(row, scores.inputs[0], scores.inputs[1])
    return predicted if predicted.task in READERS else None


def _chosen_rows(run: Run, rows: Sequence[Planned], data: str | None) -> list[Predicted]:
    """Return the rows to draw, all on one test set, in the order of --rows if it names any."""
    data_sets = list(dict.fromkeys(row.table.data for row in rows))
    if data is not None and data not in data_sets:
        raise unknown("test set", data, data_sets)
    rows = [row for row in rows if row.table.data == (data or data_sets[0])]
    named = [methods.canonical_name(name) for name in run.rows]
    rows.sort(key=lambda row: named.index(row.name) if row.name in named else 0)
    drawable = list(filter(None, map(_predicted, rows)))
    if not drawable:
        experiment = rows[0].experiment.name
        raise InputError(f"{experiment}: its rows have no labelled predictions to draw. Try table3, table5 or nod.")
    alike = [predicted for predicted in drawable if predicted.test.key == drawable[0].test.key]
    if not named:
        return alike[:_USUAL_ROW_COUNT]
    shown = [predicted.row.name for predicted in alike]
    if left_out := [row.name for row in rows if row.name not in shown]:
        raise InputError(f"{', '.join(left_out)}: there are no predictions on the same input as {shown[0]}'s to draw.")
    return alike


def picked(scenes: Sequence[Scene]) -> dict[str, Scene]:
    """Return the median, the best and the worst scene by the rows' mean score. No scene comes twice."""
    best_first = sorted(scenes, key=lambda scene: -fmean(scene.scores))
    picks: dict[int, str] = {}
    for place, pick in ((len(scenes) // 2, "median"), (0, "best"), (len(scenes) - 1, "worst")):
        picks.setdefault(place, pick)
    return {pick: best_first[place] for place, pick in picks.items()}


def _window_around(focus: Focus) -> Window:
    side = float(np.clip(_CROP_MARGIN * focus.extent, *_CROP_SIDES))
    left, top = (min(max(centre - side / 2, 0), 1 - side) for centre in (focus.across, focus.down))
    return left, top, side


def _cut(picture: np.ndarray, window: Window, size: Size) -> np.ndarray:
    """Return a window of a picture at this size. It is enlarged without smoothing, which would hide noise."""
    left, top, side = window
    height, width = picture.shape[:2]
    rows = slice(int(top * height), int(top * height) + max(1, round(side * height)))
    columns = slice(int(left * width), int(left * width) + max(1, round(side * width)))
    part = picture[rows, columns]
    interpolation = cv2.INTER_AREA if part.shape[0] > size[0] else cv2.INTER_NEAREST_EXACT
    return cv2.resize(part, size[::-1], interpolation=interpolation)


def _marks_within(panel: Panel, window: Window, size: Size) -> list[Mark]:
    """Return the marks that a window shows, where they lie once it has this size."""
    left, top, side = window
    extent = np.array(size[::-1])
    marks = []
    for mark in panel.marks or ():
        corner = (np.divide(mark.box[:2], panel.size[::-1]) - (left, top)) / side * extent
        sides = np.divide(mark.box[2:], panel.size[::-1]) / side * extent
        mask = None if mark.mask is None else _cut(np.ascontiguousarray(mark.mask, np.uint8), window, size) > 0
        is_seen = (corner < extent).all() and (corner + sides > 0).all() if mask is None else mask.any()
        if is_seen:
            marks.append(mark._replace(box=[*corner, *sides], mask=mask))
    return marks


def _pictures(view: View, window: Window, size: Size) -> list[Frame]:
    """Return one line of the grid. The whole input is shown as dark as it is, and its crop is brightened."""
    gain = display_gain(view.input)
    pictures = [overlay(_cut(view.input, window, size), [], 1 if window == _WHOLE else gain, "", _LINES_OF_TEXT)]
    for panel in (*view.by_row, view.truth):
        picture = _cut(panel.frame, window, size)
        if panel.marks is not None:
            picture = overlay(picture, _marks_within(panel, window, size), gain, "", _LINES_OF_TEXT)
        pictures.append(picture)
    return pictures


def _grid(scenes: dict[str, Scene], titles: Sequence[str], reader: Reader, rule: str) -> Figure:
    """Return the figure, with a line of whole frames and a line of crops for each scene."""
    views = [scene.view() for scene in scenes.values()]
    aspects = [view.input.shape[0] / view.input.shape[1] for view in views]
    note = textwrap.fill(rule, 26 * len(titles))
    height = 0.6 + sum(2 * _PANEL_INCHES * aspect + 0.3 for aspect in aspects) + 0.16 * len(note.splitlines())
    layout = ConstrainedLayoutEngine(w_pad=0.015, h_pad=0.015, wspace=0, hspace=0)
    figure = Figure((_PANEL_INCHES * len(titles) + 0.3, height), layout=layout)
    grid = figure.subplots(2 * len(views), len(titles), height_ratios=np.repeat(aspects, 2).tolist())
    for number, ((pick, scene), view) in enumerate(zip(scenes.items(), views, strict=True)):
        whole_axes, crop_axes = grid[2 * number : 2 * number + 2]
        size = (max(1, round(_PANEL_PIXELS * aspects[number])), _PANEL_PIXELS)
        window = _window_around(view.focus)
        for axes, shown in ((whole_axes, _WHOLE), (crop_axes, window)):
            for axis, picture in zip(axes, _pictures(view, shown, size), strict=True):
                axis.imshow(picture, aspect="equal")
                axis.set(xticks=[], yticks=[], frame_on=False)
        left, top, side = window
        for axis in whole_axes:
            frame = Rectangle((left, 1 - top - side), side, side, fill=False, color="white", ls="--", lw=0.6)
            axis.add_patch(frame).set_transform(axis.transAxes)
        whole_axes[0].set_ylabel(pick.capitalize())
        crop_axes[0].set_ylabel(f"{1 / side:.2g}x crop")
        crop_axes[0].set_xlabel(plain(textwrap.fill(scene.name, 28)), fontsize="small")
        for axis, score in zip(crop_axes[1:], scene.scores, strict=False):
            axis.set_xlabel(f"{reader.score_name} {score:.1f}", fontsize="small")
    for axis, title in zip(grid[0], titles, strict=True):
        axis.set_title(plain(textwrap.fill(title, 22)), fontsize="medium")
    figure.supxlabel(plain(note), fontsize="small")
    return figure


def draw(
    request: Request, output: Path, data: str | None, least_score: float, title_of: Callable[[str], str]
) -> dict[str, Any]:
    """Write the figure of one experiment, and return its rule and its scenes. `title_of` names a row's column."""
    if output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{output}: a figure is one of {', '.join(_SUFFIXES)}.")
    if not 0 <= least_score <= 1:
        raise InputError("--min-score runs from 0 to 1.")
    refuse_overwrite(output)
    (part,) = checked_parts(request, Path(), "serial")
    rows = _chosen_rows(part.run, part.rows, data)
    first = rows[0]
    reader = READERS[first.task]
    scenes = reader.scenes(first.test.value, [predicted.results.value for predicted in rows], least_score)
    if not scenes:
        raise InputError(f"{first.row.table.data}: none of its test scenes has a labelled object.")
    names = [predicted.row.name for predicted in rows]
    rule = (
        f"{first.row.experiment.name} on {first.row.table.data}, {part.run.scale.name} scale, seed {part.run.seed}. "
        f"The median, the best and the worst of {len(scenes):,} test scenes, by the mean over these methods of the "
        f"{reader.ranked_by.format(threshold=f'{100 * least_score:g}%')}. Crops are centred on {reader.zoomed_on}."
    )
    shown = picked(scenes)
    figure = _grid(shown, ["Input", *map(title_of, names), "Ground truth"], reader, rule)
    with atomic_write(output) as draft, rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, dpi=_PANEL_PIXELS / _PANEL_INCHES)
    listed = [
        {"pick": pick, "name": scene.name, "scores": dict(zip(names, scene.scores, strict=True))}
        for pick, scene in shown.items()
    ]
    about = {"output": str(output), "data": first.row.table.data, "rows": names, "rule": rule}
    return about | {"metric": reader.score_name, "scenes": listed}
