"""The VIS models' sizes and schedules for each model size."""

from typing import Any

from msgspec.structs import replace

from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.phases import Augmentation, Phase
from darkbench_adapters.protocols import Recipe, Step, VisModel
from darkbench_adapters.registry import start_checkpoint
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.vis.detr_sam2 import DetrSam2
from darkbench_adapters.vis.models import Mask2FormerVis
from darkbench_adapters.weights import pretrained
from darkbench_reference.vis.config import Architecture

_NARROW = Architecture(
    width=64,
    heads=4,
    norm_groups=8,
    encoder_layers=2,
    encoder_hidden=128,
    decoder_layers=3,
    hidden=256,
    queries=12,
    points=768,
    enhancer_layers=1,
    video_queries=12,
    object_encoder_layers=1,
    object_decoder_layers=2,
    frame_query_layers=2,
    tracker_layers=2,
    refiner_layers=2,
    tracker_noise=0.5,
)
_MINIMAL = replace(_NARROW, width=32, heads=2, encoder_layers=1, hidden=64, points=128)
_LARGE = Architecture(queries=200, tracker_noise=0.5, activation_checkpointing=True)

# A backbone's short name: the model's size, and where its first weights come from.
BACKBONES = {
    "r10": (replace(_MINIMAL, backbone="resnet10"), None),
    "swinn": (replace(_MINIMAL, backbone="swin-nano"), None),
    "vitn": (replace(_MINIMAL, backbone="vit-nano"), None),
    "r18": (replace(_NARROW, backbone="resnet18"), pretrained.RESNET18),
    "swint": (replace(_NARROW, backbone="swin-tiny"), pretrained.SWIN_TINY),
    "vits": (replace(_NARROW, backbone="vit-small"), pretrained.DINOV2_SMALL),
    "r50": (Architecture(), None),
    "swinl": (replace(_LARGE, backbone="swin-large"), pretrained.MASK2FORMER_SWIN_LARGE),
    "vitl": (replace(_LARGE, backbone="vit-large"), None),
}

_ADAMW: dict[str, Any] = {"weight_decay": 0.05, "backbone_share": 0.1, "clip_norm": 0.01}


def _short_phases(size: ModelSize, backbone: str) -> dict[str, Phase]:
    """Return our short phases, in which all methods on one backbone see the same clips for as many steps."""
    is_minimal = size is ModelSize.MINIMAL
    geometry = (
        Augmentation((54, 64), canvas=(64, 96)) if is_minimal else Augmentation((126, 144, 160), canvas=(128, 224))
    )
    clips = Phase(
        "finetune", 100, 3, 5e-4, frames=3, reach=3, warmup=0.05, cosine_periods=(1.0,), augmentation=geometry, **_ADAMW
    )
    if backbone.startswith("vit"):  # its trunk is frozen and its adapter is new, so nothing needs a gentler rate
        clips = replace(clips, backbone_share=1.0)
    # The ResNet's start judges the synthesizers, so it must be steady. A transformer's steps cost too much for that.
    start_steps = 800 if backbone.startswith("r") else 300
    phases = [
        replace(clips, name="start", steps=start_steps, batch=8, frames=1, rate=1e-3, dark=False),
        replace(clips, name="video-start", steps=200, rate=1e-3, dark=False),
        # Darkness changes what the first layers see, and there are few steps in which to follow it.
        # Averaging at a steady rate leaves less to chance than a rate that decays.
        replace(clips, backbone_share=max(clips.backbone_share, 0.4), cosine_periods=(), average=0.6),
        replace(clips, name="tracker", rate=1e-3, reach=0),
        replace(clips, name="refiner", rate=1e-3, batch=2, frames=5, reach=0, reverse=True),
    ]
    return {phase.name: replace(phase, steps=4, batch=2) if is_minimal else phase for phase in phases}


def _published_phases(method: str, backbone: str) -> dict[str, Phase]:
    zoomed: dict[str, Any] = {"longest": 768, "zoom_sides": (400, 500, 600)}
    if method == "minvis":
        geometry = Augmentation((360, 480))
        phases = [Phase("finetune", 6_000, 32, 1e-4, drops=(4 / 6,), augmentation=geometry, micro_batch=4, **_ADAMW)]
    elif method == "genvis":
        geometry = Augmentation(tuple(range(288, 513, 32)), drift=True, **zoomed)
        finetune = Phase("finetune", 15_000, 8, 5e-5, drops=(10 / 15,), augmentation=geometry, micro_batch=1, **_ADAMW)
        phases = [replace(finetune, frames=5, reach=6, repeats=True, stills_share=1 / 1.75)]
    else:
        geometry = Augmentation((320, 352, 392, *range(416, 641, 32)), **zoomed)
        base = Phase("finetune", 32_000, 8, 5e-5, augmentation=geometry, stills_share=0.5, micro_batch=1, **_ADAMW)
        finetune = replace(base, frames=10, reach=15, drops=(12 / 32, 24 / 32))
        later = replace(base, rate=1e-4, drops=(0.7,))
        is_r50 = backbone == "r50"
        phases = [
            finetune if is_r50 else replace(finetune, steps=16_000, batch=16, frames=11, reach=0),
            replace(later, name="tracker", steps=80_000 if is_r50 else 40_000, frames=5),
            replace(later, name="refiner", steps=40_000, frames=15 if is_r50 else 21, reverse=True),
        ]
    return {phase.name: phase for phase in phases}


def _published_test_side(tracker: str, backbone: str) -> int:
    if backbone == "r50" and not tracker.startswith("dvis"):
        return 360
    return 448 if tracker == "genvis" else 480


def recipe(tracker: Any, backbone: str, options: RecipeOptions, *, has_head: bool) -> Recipe[VisModel]:
    """Return the recipe of MinVIS, GenVIS or DVIS++ on a backbone, with or without the ELVIS head."""
    segmenter = Mask2FormerVis("minvis", *BACKBONES[backbone])
    if tracker.startswith("dvis") and options.size is ModelSize.PUBLISHED:  # its clips have ten large frames
        segmenter = replace(segmenter, size=replace(segmenter.size, activation_checkpointing=True))
    fine_tuned = replace(segmenter, elvis=has_head)
    if has_head and options.head_layers:
        fine_tuned = replace(fine_tuned, size=replace(fine_tuned.size, enhancer_layers=options.head_layers))
    models = {"start": segmenter}
    if tracker == "genvis":
        # VITA's part: video queries learnt on the frozen clean segmenter, which thus stays every row's start.
        models["video-start"] = replace(segmenter, method="genvis", frozen_segmenter=True)
    models["finetune"] = replace(fine_tuned, method="dvis-segmenter" if tracker.startswith("dvis") else tracker)
    if tracker.startswith("dvis"):
        models["tracker"] = replace(fine_tuned, method="dvis", frozen_segmenter=True)
    if tracker == "dvis-offline":
        models["refiner"] = replace(fine_tuned, method="dvis-offline", frozen_segmenter=True)

    is_published = options.size is ModelSize.PUBLISHED
    phases = _published_phases(tracker, backbone) if is_published else _short_phases(options.size, backbone)
    steps = tuple(Step(model, phases[phase]) for phase, model in models.items() if phase in phases)
    if not is_published:
        return Recipe(steps)
    return Recipe(steps, start_checkpoint(tracker, backbone), _published_test_side(tracker, backbone))


# At their own input sizes, DETR and SAM 2 take seconds a frame on a CPU.
_DETR_SAM2 = {
    ModelSize.MINIMAL: DetrSam2(160, 256, at_once=1),
    ModelSize.NARROW: DetrSam2(480, 512, at_once=4),
    ModelSize.PUBLISHED: DetrSam2(),
}


def detr_sam2(options: RecipeOptions) -> Recipe[DetrSam2]:
    """Return the segmenter that needs no training."""
    return Recipe(ready=_DETR_SAM2[options.size])
