"""The realism report: each synthesizer beside the dark footage that it imitates, as pictures and as statistics."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from bench.data.selection import evenly_spaced
from bench.experiments.figures.drawing import GAIN, figure_stage, half_brightened, plain, sheet
from bench.media.footage import Footage
from bench.runtime.seeds import rng_for
from bench.scoring import realism
from bench.scoring.estimates import Floats
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from bench.synthesis.realism import darkened_frames
from bench.training import sampling
from darkbench_adapters.protocols import Clip, Frame

_SCENES = 3  # in the contact sheet
_SIDE = 256  # of each of its pictures
_TILE = 16  # the side of the squares that noise is measured in
_FEWEST_TILES = 8  # for a band of levels to be shown
_LEVEL_EDGES = 2 ** np.arange(-0.5, 8.1, 0.5)
_FREQUENCIES = np.rint(_TILE * np.hypot(*np.meshgrid(np.fft.fftfreq(_TILE), np.fft.fftfreq(_TILE)))).astype(int)

type Footages = Stage[list[Footage]]


class Signature(NamedTuple):
    """The statistics by which dark frames are told apart."""

    levels: Floats  # the share of values at each level
    noise: Floats  # the median deviation within flat tiles, in each band of _LEVEL_EDGES; NaN where there are few
    spectrum: Floats  # their mean power at 1 to _TILE / 2 cycles a tile; white noise gives its variance


def _tiles(image: np.ndarray) -> np.ndarray:
    """Return each channel of each whole tile as one row."""
    down = image.shape[0] // _TILE
    across = image.shape[1] // _TILE
    whole = image[: down * _TILE, : across * _TILE].reshape(down, _TILE, across, _TILE, 3)
    return whole.transpose(0, 2, 4, 1, 3).reshape(-1, _TILE**2)


def _flatter_tiles(frame: Frame) -> Floats:
    structure = _tiles(cv2.GaussianBlur(frame.astype(np.float32), (0, 0), 3)).std(1)
    flat: Floats = _tiles(frame)[structure <= np.median(structure)].astype(float)
    return flat


def signature(frames: Iterable[Frame]) -> Signature:
    """Return the frames' statistics. Noise is what the flatter half of each frame's tiles hold beyond a plane."""
    plane_basis, _ = np.linalg.qr(np.column_stack([np.ones(_TILE**2), *np.indices((_TILE, _TILE)).reshape(2, -1)]))
    in_ring = np.equal.outer(_FREQUENCIES.ravel(), np.arange(1, _TILE // 2 + 1))
    ring_means = in_ring / in_ring.sum(0)
    counts = np.zeros(256)
    means = [np.empty(0)]
    deviations = [np.empty(0)]
    spectra = [np.empty((0, _TILE // 2))]
    for frame in frames:
        counts += np.bincount(frame.ravel(), minlength=256)
        if min(frame.shape[:2]) < _TILE:
            continue
        tiles = _flatter_tiles(frame)
        noise = tiles - tiles @ plane_basis @ plane_basis.T
        power = np.abs(np.fft.fft2(noise.reshape(-1, _TILE, _TILE), norm="ortho")).reshape(len(tiles), -1) ** 2
        means.append(tiles.mean(1))
        deviations.append(noise.std(1))
        spectra.append(power @ ring_means)
    bands = np.digitize(np.hstack(means), _LEVEL_EDGES)
    by_band = [np.hstack(deviations)[bands == band] for band in range(1, len(_LEVEL_EDGES))]
    medians = [np.median(in_band) if len(in_band) >= _FEWEST_TILES else np.nan for in_band in by_band]
    return Signature(counts / counts.sum(), np.array(medians), np.vstack(spectra).sum(0) / max(len(bands), 1))


def _stage(
    name: str, run: Run, real: Footages, clean: Footages, darkenings: Sequence[Darkening], draw: Any
) -> Stage[Path]:
    settings = {
        "rows": [[darkening.name, darkening.settings] for darkening in darkenings],
        "seed": run.seed,
        "frames": run.settings.realism_frames,
    }
    return figure_stage(name, settings, [real, clean, *(darkening.bank for darkening in darkenings)], draw)


def statistics(run: Run, real: Footages, clean: Footages, darkenings: Sequence[Darkening], title: str) -> Stage[Path]:
    """Return the figure of levels, noise and spectrum, of the very frames that the realism columns score."""

    def draw(figure: Any) -> None:
        count = min(run.settings.realism_frames, realism.frame_count(real.value), realism.frame_count(clean.value))
        figure.set_size_inches(12, 3.6)
        levels, noise, spectrum = figure.subplots(1, 3)

        def plot(name: str, frames: Iterable[Frame], **style: Any) -> None:
            found = signature(frames)
            levels.plot(100 * found.levels.cumsum(), label=plain(name), **style)
            noise.plot(np.sqrt(_LEVEL_EDGES[1:] * _LEVEL_EDGES[:-1]), found.noise, **style)
            spectrum.plot(np.arange(1, _TILE // 2 + 1) / _TILE, np.maximum(found.spectrum, 1e-3), **style)

        plot(title, realism.picked_frames(realism.sample_frames(real.value, count)), color="black", linewidth=2.5)
        for darkening in darkenings:
            plot(darkening.name, darkened_frames(run, darkening, realism.sample_frames(clean.value, count)))
        levels.set(xscale="symlog", xlim=(0, 255), xlabel="level", ylabel="values at or below it (%)", title="Levels")
        noise.set(
            xlim=(0.7, 255), xlabel="level", ylabel="deviation in flat tiles (levels)", title="Noise against signal"
        )
        noise.set(xscale="log", ylim=(0, None))
        spectrum.set(yscale="log", xlabel="cycles a pixel", ylabel="power (levels²)", title="Noise spectrum")
        levels.legend(fontsize="small")

    return _stage("realism", run, real, clean, darkenings, draw)


def _centre_of_first_frame(scene: Footage) -> Clip:
    frame = next(scene.frames())
    return sampling.square_crop(frame[None], min(_SIDE, *frame.shape[:2]), (0.5, 0.5))


def contact_sheet(
    run: Run, real: Footages, clean: Footages, darkenings: Sequence[Darkening], title: str
) -> Stage[Path]:
    """Return a figure like the ELVIS paper's Figure 5. Where the two sides are pairs, a row shows one scene."""

    def draw(figure: Any) -> None:
        rows = []
        scenes = zip(evenly_spaced(real.value, _SCENES), evenly_spaced(clean.value, _SCENES), strict=False)
        for dark_scene, bright_scene in scenes:
            bright = _centre_of_first_frame(bright_scene)
            darkened = [
                darkening.apply(bright, rng_for(run.seed, "sheet", dark_scene.name))[0] for darkening in darkenings
            ]
            rows.append([bright[0], *map(half_brightened, [*darkened, _centre_of_first_frame(dark_scene)[0]])])
        titles = ["bright", *(darkening.name for darkening in darkenings), title]
        sheet(figure, titles, rows, f"Lower-left halves are brightened {GAIN} times.")

    return _stage("contact-sheet", run, real, clean, darkenings, draw)
