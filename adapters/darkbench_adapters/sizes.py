"""The sizes that the built-in models come in. A scale picks one, and each method has a recipe for each."""

from enum import Enum
from typing import NamedTuple


class ModelSize(Enum):
    """A size of model, with the schedule that suits it."""

    MINIMAL = "minimal"  # random and tiny, trained for a few steps to test the wiring
    NARROW = "narrow"  # small pretrained backbones and narrow heads, which learn in minutes on a CPU
    PUBLISHED = "published"  # the papers' architectures and schedules


class Backbones(NamedTuple):
    """The short names of the backbones of one size, as they stand in models' names."""

    cnn: str
    swin: str
    vit: str


BACKBONES = {
    ModelSize.MINIMAL: Backbones("r10", "swinn", "vitn"),
    ModelSize.NARROW: Backbones("r18", "swint", "vits"),
    ModelSize.PUBLISHED: Backbones("r50", "swinl", "vitl"),
}
