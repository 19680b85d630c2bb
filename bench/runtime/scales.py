"""The scales. A scale changes sizes and step counts, never the code that runs."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from darkbench_adapters.errors import unknown
from darkbench_adapters.phases import Count
from darkbench_adapters.sizes import ModelSize


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """What --set can change, besides the phases of a training: mostly how much data a run uses. None means all."""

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
    timed_clips: tuple[Count, Count] = (12, 8)  # for a synthesizer's speed: clips, and frames of each
    feature_crop: Count = 64  # the side at which objects are shown to a detector for t-SNE
    scenes: tuple[Count, Count, Count] = (96, 32, 12)  # embedded: training videos, test videos, frames of each
    test_scene_frames: Count | None = None  # embedded: only the first frames of a test video are made
    vis_data: str | None = None  # the VIS data set, if not the first of ytvis_2019, davis and scenes
    head_layers: Count | None = None  # of the ELVIS head's encoder, if not the recipe's
    det_data: str | None = None  # the detection set, if not NOD's Sony set and the user's own
    detector: str | None = None  # that of every row, if not the scale's RetinaNet
    train_images: Count | None = None
    test_images: Count | None = None
    start_seed: int | None = None  # of the starts and estimators, which all seeds then share; None follows --seed
    overlap: Literal["refuse", "allow"] = "refuse"  # of test pictures that are training pictures too
    precision: Literal["mixed", "float32"] = "mixed"  # mixed is bfloat16 where the hardware has it


TEST_LIMITS = ("test_videos", "test_pairs", "test_images")  # the settings that leave whole test units out


class Scale(NamedTuple):
    """All that differs between runs of one experiment at different sizes."""

    name: str
    models: ModelSize
    settings: Settings
    has_stand_ins: bool = True  # a missing data set is replaced by another, which the table names
    limits_real_test_sets: bool = False  # else TEST_LIMITS hold for real data only where --set names them
    expects_gpu: bool = False  # a CPU must be asked for by name
    builds_side_by_side: bool = False  # on a CPU, its stages are long enough and narrow enough to share the cores
    has_transformers: bool = True  # its tables have rows on Swin and ViT by default
    most_frames: Mapping[str, int] = {}  # that a phase of this name trains on; its steps are cut to fit
    stores_frames: bool = False  # its enhancers' training sets are too large to stay decoded in memory
    caveat: str = ""  # a note under every table


SMOKE = Scale(
    name="smoke",
    models=ModelSize.MINIMAL,
    settings=Settings(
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
        timed_clips=(3, 2),
        scenes=(6, 3, 5),
        train_images=8,
        test_images=6,
    ),
    limits_real_test_sets=True,
    caveat="Smoke scale: these scores show wiring, not merit.",
)
SMALL = Scale(
    name="small",
    models=ModelSize.NARROW,
    settings=Settings(
        test_side=126,
        train_videos=200,
        test_videos=64,
        scenes=(192, 400, 12),
        test_scene_frames=6,
        start_seed=0,
        video_frames=36,
        test_pairs=16,
        pair_frames=4,
        bank_sources=48,
        bank_windows=2,
        realism_frames=64,
        train_images=600,
        test_images=200,
    ),
    builds_side_by_side=True,
)
PAPER = Scale(
    name="paper",
    models=ModelSize.PUBLISHED,
    settings=Settings(test_side=360, feature_crop=224),
    has_stand_ins=False,
    expects_gpu=True,
    stores_frames=True,
)
MEDIUM = PAPER._replace(
    name="medium",
    settings=Settings(test_side=360, feature_crop=224, start_seed=0),
    has_transformers=False,
    most_frames={
        "finetune": 32_000,
        "tracker": 80_000,
        "refiner": 80_000,
        "enhancer": 200_000,
        "vdpnet": 400_000,
        "den": 160_000,
        "unet": 640_000,
        "detector": 16_000,
    },
    caveat="Medium scale: the published ResNet-50 models, on shorter schedules than the paper's.",
)
SCALES = {scale.name: scale for scale in (SMOKE, SMALL, MEDIUM, PAPER)}  # from the quickest to the most telling
DEFAULT_SCALE = SMALL


def scale_named(name: str) -> Scale:
    """Return the scale of that name, or raise InputError."""
    if name not in SCALES:
        raise unknown("scale", name, SCALES)
    return SCALES[name]
