"""One run of the training loop, as data."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]


class Augmentation(Struct, frozen=True, forbid_unknown_fields=True):
    """A clip's geometry, in this order: perhaps zoom and crop, resize, cut to the canvas, flip."""

    short_sides: tuple[Count, ...]
    longest: Count = 1333
    zoom_sides: tuple[Count, ...] = ()  # half of the clips are first resized to one of these and cropped
    zoom_crop: tuple[Count, Count] = (384, 600)
    drift: bool = False  # that crop slides along a line through the clip
    canvas: tuple[Count, Count] | None = None


class Phase(Struct, frozen=True, forbid_unknown_fields=True):
    """Times within the schedule are fractions of `steps`, so that a shortened run keeps its shape."""

    name: str
    steps: Count
    batch: Count  # samples a step, over all processes
    rate: Annotated[float, Meta(gt=0)]
    dark: bool = True  # whether the row's darkening applies; clean phases are shared by all rows

    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0
    backbone_share: float = 1.0  # of the rate
    clip_norm: float | None = None
    warmup: float = 0.0
    drops: tuple[float, ...] = ()  # the rate falls tenfold at each
    cosine_periods: tuple[float, ...] = ()
    average: Annotated[float, Meta(ge=0, le=1)] = 0.0  # the result is the mean of the weights over this last share
    micro_batch: Count | None = None  # samples a process holds at once; gradients accumulate over the rest

    distinct_samples: Count | None = None  # these are kept and used in turn, where making one costs more than a step
    frames: Count = 1
    reach: int = 0  # how far frames may lie from the reference frame; 0 takes consecutive ones
    repeats: bool = False  # a frame may be drawn twice
    reverse: bool = False  # half of the clips play backward
    stills_share: float = 0.0  # of the samples, the pseudo-videos made from COCO
    augmentation: Augmentation | None = None
    crop: Count = 128  # the side of an enhancer's or estimator's square patches


class SgdPhase(Phase, frozen=True):
    """With SGD in place of AdamW."""

    momentum: float = 0.9
