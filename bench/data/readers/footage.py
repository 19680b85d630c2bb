"""Any folder of unlabelled images and videos."""

from pathlib import Path

from bench.data.types import Splits
from bench.media.finding import scenes_under
from bench.media.footage import Footage


def read_set(root: Path) -> Splits[list[Footage] | None]:
    """Return every scene as the training part."""
    return Splits(scenes_under(root), None)
