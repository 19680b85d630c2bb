"""The parameters of `matched`, as profile files hold them."""

from itertools import pairwise
from typing import Annotated

from msgspec import Meta, Struct

from darkbench_reference.synth.aliases import Fraction

Level = Annotated[float, Meta(ge=0, le=255)]
Levels = Annotated[tuple[Level, ...], Meta(min_length=1, max_length=256)]
Grain = Annotated[float, Meta(ge=-0.5, le=1)]
Width = Annotated[float, Meta(ge=0, le=100)]
Gain = Annotated[float, Meta(ge=0, le=10)]
Colour = tuple[Level, Level, Level]
Radius = Annotated[float, Meta(ge=1e-5, le=1)]
Quality = Annotated[int, Meta(ge=1, le=100)]
Side = Annotated[int, Meta(ge=1, le=1_000_000)]


class Noise(Struct, frozen=True, forbid_unknown_fields=True):
    """The noise's strength and texture. Standard deviations are in 8-bit levels, before clipping and rounding."""

    levels: Levels
    sigmas: Levels  # at each of those levels
    channel_gains: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)
    grey_share: Fraction = 1 / 3  # of the variance; a third makes the channels independent
    grain_across: Grain = 0.0  # the weight of a neighbour in the grey noise
    grain_down: Grain = 0.0
    colour_grain: Grain = 0.0  # the same in the colour noise, along both axes
    patchiness: Annotated[float, Meta(ge=0, le=3)] = 0.0  # the spread of the logarithm of a patch's strength
    lasting_share: Fraction = 0.0  # of the variance: what stays from frame to frame
    row_bands: Level = 0.0  # the standard deviation of horizontal stripes
    column_bands: Level = 0.0

    def __post_init__(self) -> None:
        if len(self.levels) != len(self.sigmas) or not _is_sorted(self.levels):
            raise ValueError("levels must rise, and each needs its sigma")


class Lamp(Struct, frozen=True, forbid_unknown_fields=True):
    """A lamp in the picture. Its place is in shares of the width and height, and its radii in shares of the height."""

    x: Fraction
    y: Fraction
    radius_across: Radius
    radius_down: Radius
    colour: Colour
    glare: Colour  # what it adds to the picture at two radii from its centre


class Lighting(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the light falls in one dark frame, and the lamps that the frame shows."""

    levels: Annotated[tuple[Levels, ...], Meta(min_length=1, max_length=256)]  # a coarse grid, row by row
    lamps: Annotated[tuple[Lamp, ...], Meta(max_length=256)] = ()

    def __post_init__(self) -> None:
        if len(set(map(len, self.levels))) > 1:
            raise ValueError("the rows of levels must be equally long")


class Processing(Struct, frozen=True, forbid_unknown_fields=True):
    """What the camera does to the picture."""

    saturation: Fraction = 1.0  # the share of each colour's difference from the tint that is kept
    tint: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)
    denoising: Level = 0.0  # detail of this many levels is halved; weaker detail goes, and stronger stays
    quality: Quality | None = None  # JPEG's, if there are codec blocks


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """The parameters of one clip. In each channel, `clean_levels[i]` becomes `dark_levels[i]` on average."""

    clean_levels: tuple[Levels, Levels, Levels]
    dark_levels: tuple[Levels, Levels, Levels]
    noise: Noise
    blur: Width = 0.0  # the standard deviation of a Gaussian, in pixels
    lighting: Lighting | None = None  # it comes before the curves, whose `clean_levels` are then relit ones
    frame_size: tuple[Side, Side] = (1, 1)  # the height and width below which a frame is a crop of the lighting
    processing: Processing | None = None

    def __post_init__(self) -> None:
        if list(map(len, self.clean_levels)) != list(map(len, self.dark_levels)):
            raise ValueError("clean_levels and dark_levels must be equally long")
        if not all(map(_is_sorted, self.clean_levels)):
            raise ValueError("clean_levels must rise")


def _is_sorted(values: Levels) -> bool:
    return all(earlier <= later for earlier, later in pairwise(values))
