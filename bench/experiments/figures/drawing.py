"""What the drawn figures share: they are stages, and some show footage."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.stages.cache import Stage
from darkbench_adapters.protocols import Frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GAIN = 4


def plain(text: str) -> str:
    """Return text that Matplotlib shows as it is. It reads dollars as mathematics, and hides `_labels`."""
    escaped = text.replace("$", r"\$")
    return f" {escaped}" if text.startswith("_") else escaped


def figure_stage(
    name: str, settings: Mapping[str, Any], inputs: Sequence[Stage[Any] | None], draw: Callable[[Figure], None]
) -> Stage[Path]:
    """Return the stage that draws NAME.png."""

    def build(folder: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        draw(figure)
        figure.savefig(folder / f"{name}.png", dpi=90)

    cache = next(filter(None, inputs)).cache
    return cache.stage("figure", name, {name: 1, **settings}, inputs, build, lambda folder: folder / f"{name}.png")


def half_brightened(tile: Frame) -> Frame:
    """Return the tile with its lower-left half brightened by `GAIN`."""
    height, width = tile.shape[:2]
    below_diagonal = np.tri(height, width, (width - height) // 2)[..., None] > 0
    return np.where(below_diagonal, np.minimum(tile.astype(int) * GAIN, 255), tile).astype(np.uint8)


def sheet(figure: Figure, titles: Sequence[str], rows: Sequence[Sequence[Frame]], note: str) -> None:
    """Draw rows of pictures, with a title over each column and a note below."""
    height, width = rows[0][0].shape[:2]
    figure.set_size_inches(1.6 * width / height * len(titles), 1.6 * len(rows) + 0.5)
    grid = figure.subplots(len(rows), len(titles), squeeze=False)
    for axes, tiles in zip(grid, rows, strict=True):
        for axis, tile in zip(axes, tiles, strict=True):
            axis.imshow(tile)
            axis.set_axis_off()
    for axis, title in zip(grid[0], titles, strict=True):
        axis.set_title(plain(textwrap.fill(title, 18)), fontsize="medium")
    figure.supxlabel(note, fontsize="small")
