"""What the drawn figures share: they are stages, and some show footage."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bench.stages.cache import Stage
from darkbench_adapters.protocols import Frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GAIN = 4


class Kind(NamedTuple):
    caption: str
    shows_footage: bool = False  # and real footage is seldom free to publish


KINDS = {
    "contact-sheet": Kind("Each synthesizer beside the dark footage that it imitates", shows_footage=True),
    "realism": Kind("Levels, noise against signal and the noise spectrum, beside those of the dark footage"),
    "precision-recall": Kind("Precision against recall by condition, and the share of errors due to extreme objects"),
    "features": Kind("t-SNE of the objects' features, by class and by lighting"),
    "enhanced": Kind("The input beside what the U-Net hands the detector", shows_footage=True),
}


def plain(text: str) -> str:
    """Matplotlib reads dollars as mathematics, and hides a label that starts with an underscore."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def figure_stage(
    name: str, settings: Mapping[str, Any], inputs: Sequence[Stage[Any] | None], draw: Callable[[Figure], None]
) -> Stage[Path]:
    def build(folder: Path) -> None:
        from matplotlib.figure import Figure

        draw(figure := Figure(layout="constrained"))
        figure.savefig(folder / f"{name}.png", dpi=90)

    cache = next(filter(None, inputs)).cache
    return cache.stage("figure", name, {name: 1, **settings}, inputs, build, lambda folder: folder / f"{name}.png")


def half_brightened(tile: Frame) -> Frame:
    below = np.tri(tile.shape[0], tile.shape[1], (tile.shape[1] - tile.shape[0]) // 2)[..., None] > 0
    return np.where(below, np.minimum(tile.astype(int) * GAIN, 255), tile).astype(np.uint8)


def sheet(figure: Figure, titles: Sequence[str], rows: Sequence[Sequence[Frame]], note: str) -> None:
    aspect = rows[0][0].shape[1] / rows[0][0].shape[0]
    figure.set_size_inches(1.6 * aspect * len(titles), 1.6 * len(rows) + 0.5)
    for axes, tiles in zip(figure.subplots(len(rows), len(titles), squeeze=False), rows, strict=True):
        for axis, title, tile in zip(axes, titles, tiles, strict=True):
            axis.imshow(tile)
            axis.set_axis_off()
            if tiles is rows[0]:
                axis.set_title(plain(textwrap.fill(title, 18)), fontsize="medium")
    figure.supxlabel(note, fontsize="small")
