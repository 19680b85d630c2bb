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
from darkbench_adapters.protocols import Frame

_SCENES, _SIDE = 3, 256
_TILE = 16
_LEVEL_EDGES = 2 ** np.arange(-0.5, 8.1, 0.5)
_FREQUENCIES = np.rint(_TILE * np.hypot(*np.meshgrid(*[np.fft.fftfreq(_TILE)] * 2))).astype(int)

Footages = Stage[list[Footage]]


class Signature(NamedTuple):
    levels: Floats  # the share of values at each level
    noise: Floats  # the median deviation within flat tiles, in each band of _LEVEL_EDGES; NaN where there are few
    spectrum: Floats  # their mean power at 1 to _TILE / 2 cycles a tile; white noise gives its variance


def signature(frames: Iterable[Frame]) -> Signature:
    """Noise is what the flatter half of each frame's tiles hold beyond a plane."""
    counts, means, powers = np.zeros(256), [np.empty(0)], [np.empty((0, _TILE // 2 + 1))]
    plane = np.linalg.qr(np.column_stack([np.ones(_TILE**2), *np.indices((_TILE, _TILE)).reshape(2, -1)]))[0]
    in_ring = np.equal.outer(_FREQUENCIES.ravel(), np.arange(1, _TILE // 2 + 1))
    rings = in_ring / in_ring.sum(0)
    for frame in frames:
        counts += np.bincount(frame.ravel(), minlength=256)
        if not min(down := frame.shape[0] // _TILE, across := frame.shape[1] // _TILE):
            continue
        coarse = cv2.GaussianBlur(frame.astype(np.float32), (0, 0), 3)
        tiles, smooth = (
            own[: down * _TILE, : across * _TILE]
            .reshape(down, _TILE, across, _TILE, 3)
            .transpose(0, 2, 4, 1, 3)
            .reshape(-1, _TILE**2)
            for own in (frame, coarse)
        )
        flat = tiles[smooth.std(1) <= np.median(smooth.std(1))].astype(float)
        residual = flat - flat @ plane @ plane.T
        power = np.abs(np.fft.fft2(residual.reshape(-1, _TILE, _TILE), norm="ortho")).reshape(len(flat), -1) ** 2
        means.append(flat.mean(1))
        powers.append(np.column_stack([residual.std(1), power @ rings]))
    band, found = np.digitize(np.hstack(means), _LEVEL_EDGES), np.vstack(powers)
    noise = [np.median(found[band == k, 0]) if (band == k).sum() >= 8 else np.nan for k in range(1, len(_LEVEL_EDGES))]
    return Signature(counts / counts.sum(), np.array(noise), found[:, 1:].sum(0) / max(len(found), 1))


def _stage(
    name: str, run: Run, real: Footages, clean: Footages, darkenings: Sequence[Darkening], draw: Any
) -> Stage[Path]:
    settings = {
        "rows": [[own.name, own.settings] for own in darkenings],
        "seed": run.seed,
        "frames": run.settings.realism_frames,
    }
    return figure_stage(name, settings, [real, clean, *(own.bank for own in darkenings)], draw)


def statistics(run: Run, real: Footages, clean: Footages, darkenings: Sequence[Darkening], title: str) -> Stage[Path]:
    """Of the very frames that the realism columns score."""

    def draw(figure: Any) -> None:
        count = min(run.settings.realism_frames, realism.frame_count(real.value), realism.frame_count(clean.value))
        lines = [(title, realism.picked_frames(realism.pick(real.value, count)))]
        lines += [(own.name, darkened_frames(run, own, realism.pick(clean.value, count))) for own in darkenings]
        figure.set_size_inches(12, 3.6)
        levels, noise, spectrum = figure.subplots(1, 3)
        for number, (name, frames) in enumerate(lines):
            own, style = signature(frames), {"color": "black", "linewidth": 2.5} if number == 0 else {}
            levels.plot(100 * own.levels.cumsum(), label=plain(name), **style)
            noise.plot(np.sqrt(_LEVEL_EDGES[1:] * _LEVEL_EDGES[:-1]), own.noise, **style)
            spectrum.plot(np.arange(1, _TILE // 2 + 1) / _TILE, np.maximum(own.spectrum, 1e-3), **style)
        levels.set(xscale="symlog", xlim=(0, 255), xlabel="level", ylabel="values at or below it (%)", title="Levels")
        noise.set(
            xlim=(0.7, 255), xlabel="level", ylabel="deviation in flat tiles (levels)", title="Noise against signal"
        )
        noise.set(xscale="log", ylim=(0, None))
        spectrum.set(yscale="log", xlabel="cycles a pixel", ylabel="power (levels²)", title="Noise spectrum")
        levels.legend(fontsize="small")

    return _stage("realism", run, real, clean, darkenings, draw)


def contact_sheet(
    run: Run, real: Footages, clean: Footages, darkenings: Sequence[Darkening], title: str
) -> Stage[Path]:
    """Like the paper's Figure 5. Where the two sides are pairs, a row shows one scene."""

    def draw(figure: Any) -> None:
        rows = []
        for sides in zip(evenly_spaced(real.value, _SCENES), evenly_spaced(clean.value, _SCENES), strict=False):
            frames = [next(side.frames()) for side in sides]
            dark, bright = (sampling.square_crop(own[None], min(_SIDE, *own.shape[:2]), (0.5, 0.5)) for own in frames)
            made = [own.apply(bright, rng_for(run.seed, "sheet", sides[0].name))[0] for own in darkenings]
            rows.append([bright[0], *map(half_brightened, [*made, dark[0]])])
        sheet(
            figure,
            ["bright", *(own.name for own in darkenings), title],
            rows,
            f"Lower-left halves are brightened {GAIN} times.",
        )

    return _stage("contact-sheet", run, real, clean, darkenings, draw)
