"""The footage that --like and `bench profile` measure: all that a folder holds, or a published set's dark side."""

from pathlib import Path

from bench.data import catalogue
from bench.data.readers.box_parts import Parts
from bench.data.recognition import recognise
from bench.data.types import Content, Splits, scenes_in
from bench.media.finding import scenes_under
from bench.media.footage import Footage
from bench.runtime.progress import say


def _training_part(layout: catalogue.Layout, root: Path) -> Content:
    """Return the training part of the set's first benchmark, or its only part."""
    splits: Splits[Content]
    if reader := layout.role_readers.get(catalogue.UNPAIRED):
        splits = reader(root)
    elif layout.open is not None:
        parts: Parts = next(iter(layout.open(root).values())).parts
        return (parts.get("train") or next(iter(parts.values())))().with_images()
    else:
        splits = next(iter(layout.read(root).values()))
    part: Content = splits.train or splits.test
    return part


def dark_scenes(root: Path) -> list[Footage]:
    """Return the scenes under a file or folder.

    Of a published set, these are its dark training images alone: it also holds test images, and often bright ones.
    """
    layout = recognise(root)
    if layout is None or catalogue.published_in(layout) is None:
        return scenes_under(root)
    say(f"{root}: its layout is {layout.name}, so only its dark training images are measured.")
    return [scene.sides[0] for scene in scenes_in(_training_part(layout, root))]
