"""A picture like the paper's Figure 5: each synthesizer beside the dark footage that it imitates."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from adapters.protocols import Frame
from bench import processes
from bench.data.selection import spread
from bench.experiments.records import Record
from bench.files import whole
from bench.pipeline import clips
from bench.pipeline.dark_data import pair_data
from bench.pipeline.profiles import pair_darkening
from bench.pipeline.setup import Setup
from bench.progress import say
from bench.reports.leaderboards import by_comparison, contact_sheet_path
from bench.seeds import rng_for

_SCENES, _SIDE, _GAIN = 3, 256, 4


def _half_brightened(tile: Frame) -> Frame:
    below = np.tri(tile.shape[0], tile.shape[1])[..., None] > 0
    return np.where(below, np.minimum(tile.astype(int) * _GAIN, 255), tile).astype(np.uint8)


def _draw(path: Path, titles: Sequence[str], rows: Sequence[Sequence[Frame]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1.6 * len(titles), 1.6 * len(rows) + 0.5), layout="constrained")
    for axes, tiles in zip(figure.subplots(len(rows), len(titles), squeeze=False), rows, strict=True):
        for axis, title, tile in zip(axes, titles, tiles, strict=True):
            axis.imshow(tile, interpolation="nearest")
            axis.set_axis_off()
            if tiles is rows[0]:
                axis.set_title(title, parse_math=False)
    figure.supxlabel(f"Lower-left halves are brightened {_GAIN} times.", fontsize="small")
    with whole(path) as draft:
        figure.savefig(draft, dpi=100)


def write_contact_sheets(setup: Setup, names: Sequence[str], records: Sequence[Record], out: Path) -> None:
    groups = [group for group in by_comparison(records) if group[0].table == "compare"]
    for data, group in zip(pair_data(setup), groups, strict=True):
        rows = []
        for pair in spread(data.train.value, _SCENES):
            whole_frames = np.stack([side.read([0])[0] for side in pair])
            dark, bright = clips.square_crop(whole_frames, min(_SIDE, *whole_frames.shape[1:3]), (0.5, 0.5))
            made = [
                pair_darkening(setup, data, name).apply(bright[None], rng_for(setup.seed, "sheet", pair.dark.name))[0]
                for name in names
            ]
            rows.append([bright, *map(_half_brightened, [*made, dark])])
        if processes.is_main():
            path = out / "results" / contact_sheet_path(group[0])
            _draw(path, ["bright", *names, "simulated camera" if data.simulated else "real"], rows)
            say(f"Wrote {path}.")
