"""How much data each scale uses, and the changes that --set makes to scales and phases."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from adapters.errors import InputError, unknown
from adapters.phases import Count, Phase


class Scale(Struct, frozen=True, forbid_unknown_fields=True):
    """How much data a run uses. Models and schedules come from their adapters. None means all."""

    test_side: Count  # the short side at which VIS models see test videos
    train_videos: Count | None = None
    test_videos: Count | None = None
    video_frames: Count | None = None
    test_pairs: Count | None = None  # enhancement: scenes, and frames of each
    pair_frames: Count | None = None
    bank_sources: Count | None = None
    bank_windows: Count = 8  # profiles from each source
    realism_frames: Annotated[int, Meta(ge=2)] = 1354
    estimator_trials: Count = 320
    scenes: tuple[Count, Count, Count] = (96, 32, 12)  # embedded: training videos, test videos, frames of each
    vis_data: str | None = None  # the VIS data set, if not the first of ytvis_2019, davis and scenes
    head_layers: Count | None = None  # of the ELVIS head's encoder, if not the recipe's
    det_data: str | None = None  # the detection set, if not NOD's Sony set and the user's own
    detector: str | None = None  # that of every row, if not the scale's RetinaNet
    train_images: Count | None = None
    test_images: Count | None = None
    overlap: Literal["refuse", "allow"] = "refuse"  # of test pictures that are training pictures too
    precision: Literal["mixed", "float32"] = "mixed"  # mixed is bfloat16 where the hardware has it


SCALES = {
    "smoke": Scale(
        test_side=54,
        train_videos=4,
        test_videos=3,
        video_frames=5,
        test_pairs=2,
        pair_frames=1,
        bank_sources=3,
        bank_windows=1,
        realism_frames=4,
        estimator_trials=6,
        scenes=(6, 3, 5),
        train_images=8,
        test_images=6,
    ),
    "small": Scale(
        test_side=126,
        train_videos=200,
        test_videos=40,
        video_frames=36,
        test_pairs=16,
        pair_frames=4,
        bank_sources=48,
        bank_windows=2,
        realism_frames=64,
        train_images=600,
        test_images=200,
    ),
    "paper": Scale(test_side=360),
}
PHASES = (
    "vdpnet",
    "den",
    "start",
    "video-start",
    "finetune",
    "tracker",
    "refiner",
    "enhancer",
    "bright-start",
    "unet",
    "detector",
)


def named_values(assignments: Sequence[str], option: str) -> dict[str, str]:
    if odd := [text for text in assignments if "=" not in text]:
        raise InputError(f"{option} takes NAME=VALUE, not {odd[0]!r}.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in assignments)}


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


def changed[Settings: Struct](settings: Settings, changes: Mapping[str, Any]) -> Settings:
    try:
        return msgspec.convert(msgspec.to_builtins(settings) | dict(changes), type(settings))
    except msgspec.ValidationError as error:
        raise InputError(f"--set: {error}.") from None


def read_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    changes = {key: _value(text) for key, text in named_values(assignments, "--set").items()}
    of_phases = [key for key in Phase.__struct_fields__ if key != "name"]
    for key in changes:
        phase, _, name = key.rpartition(".")
        if phase and phase not in PHASES:
            raise unknown("phase", phase, PHASES)
        if name not in (known := of_phases if phase else [*Scale.__struct_fields__, *of_phases]):
            raise unknown("setting", name, known)
    return changes
