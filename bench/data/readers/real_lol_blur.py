"""Real-LOL-Blur: loose frames of mixed sizes, grouped into scenes by folder and name prefix."""

from collections import defaultdict
from pathlib import Path

from bench.data.types import Splits
from bench.media.finding import footage_under
from bench.media.footage import Footage


def read_scenes(root: Path) -> list[Footage]:
    """Return the frames by scene.

    0000_0082.png and 075_blur_9.png belong to the scenes 0000 and 075. A plain number belongs to its folder.
    """
    scenes: dict[str, list[Path]] = defaultdict(list)
    for footage in footage_under(root):
        for file in footage.files:
            prefix, separator, _ = file.stem.partition("_")
            scene = Path(footage.name, prefix) if separator else Path(footage.name)
            scenes[scene.as_posix()].append(file)
    return [Footage(name, tuple(files)) for name, files in scenes.items()]


def read_set(root: Path) -> Splits[list[Footage] | None]:
    """Return every scene as the test part, since the owners describe no split."""
    return Splits(None, read_scenes(root))
