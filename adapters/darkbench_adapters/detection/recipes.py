"""The detectors' sizes and schedules for each model size, and NOD's variants of them."""

from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from darkbench_adapters.detection.detectors import Hub, NodDetector, Restorer, RetinaNet
from darkbench_adapters.fingerprints import files_digest
from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.phases import Augmentation, Phase, SgdPhase
from darkbench_adapters.protocols import Recipe, Step
from darkbench_adapters.registry import HUB_PREFIX
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.weights import pretrained

_RETINANETS = {
    "retinanet-r10": RetinaNet("resnet10", 16, 8),
    "retinanet-r18": RetinaNet("resnet18", 48, 20, pretrained.RESNET18),
    "retinanet-r50": RetinaNet("resnet50", coco=True),
}
_UNETS = {ModelSize.MINIMAL: Restorer(4, 1), ModelSize.NARROW: Restorer(8, 2), ModelSize.PUBLISHED: Restorer(32, 4)}

_QUICK: dict[str, Any] = {"warmup": 0.05, "cosine_periods": (1.0,), "clip_norm": 1.0}
_ADAMW: dict[str, Any] = {"weight_decay": 0.05, "backbone_share": 0.3, **_QUICK}
_MMDETECTION = Augmentation((800,))
# The paper gives the optimisers, rates and batches. The step counts follow its authors' checkpoint names:
# 130,000 of pre-training, and 120 epochs of Sony's 2,571 images. The rest is MMDetection's habit.
_PRETRAINING = {
    ModelSize.MINIMAL: Phase("unet", 4, 2, 1e-3, crop=32),
    ModelSize.NARROW: Phase("unet", 300, 16, 1e-2, crop=48, **_QUICK),
    ModelSize.PUBLISHED: Phase("unet", 130_000, 64, 1e-4, crop=256),
}
_DETECTION = {
    ModelSize.MINIMAL: Phase("detector", 4, 2, 1e-3, augmentation=Augmentation((54, 64), canvas=(64, 96)), **_ADAMW),
    ModelSize.NARROW: Phase(
        "detector", 200, 6, 1e-3, augmentation=Augmentation((128, 144, 160), canvas=(128, 224)), **_ADAMW
    ),
    ModelSize.PUBLISHED: SgdPhase(
        "detector", 38_565, 8, 1e-4, weight_decay=1e-4, augmentation=_MMDETECTION, micro_batch=4
    ),
}
# A detector from COCO misses what is small in frames of the narrow RetinaNet's size.
_PRETRAINED_SIDE = 480
_PRETRAINED_DETECTION = Phase(
    "detector",
    250,
    2,
    5e-5,
    augmentation=Augmentation((448, _PRETRAINED_SIDE, 512), canvas=(448, 608)),
    weight_decay=1e-4,
    backbone_share=0.2,
    **_QUICK,
)
_TEST_SIDES = {ModelSize.MINIMAL: 64, ModelSize.NARROW: 144, ModelSize.PUBLISHED: 800}
_PUBLISHED_SIDES = {
    ModelSize.MINIMAL: 160,
    ModelSize.NARROW: 800,
    ModelSize.PUBLISHED: 800,
}  # for models that were trained elsewhere


class Variant(NamedTuple):
    """One row of NOD's ablation."""

    about: str
    unet: bool = False
    pretrain: bool = False
    patch_light: bool = False
    shuffle_chance: float = 0.0


VARIANTS = {
    "fine-tuned": Variant("the start, fine-tuned on the dark training images"),
    "patch-light": Variant("with patch-wise light augmentation", patch_light=True),
    "block-shuffle": Variant("with block shuffle", shuffle_chance=0.5),
    "unet-scratch": Variant("with the U-Net, from random weights", unet=True),
    "unet-pretrained": Variant("with the U-Net, pre-trained on corrupted bright patches", unet=True, pretrain=True),
    "everything": Variant("the pre-trained U-Net and both augmentations", True, True, True, 0.5),
}


def unet(options: RecipeOptions) -> Recipe[Restorer]:
    """Return the recipe of the U-Net's pre-training."""
    return Recipe((Step(_UNETS[options.size], _PRETRAINING[options.size]),))


def _network(name: str) -> RetinaNet | Hub:
    if name in _RETINANETS:
        return _RETINANETS[name]
    if name == "detr":
        return Hub(pretrained.DETR)
    place = name.removeprefix(HUB_PREFIX)
    return Hub(place, files_digest([Path(place)]) if Path(place).is_dir() else pretrained.hub_folder(place).name)


def published(name: str, options: RecipeOptions) -> Recipe[NodDetector]:
    """Return the detector as it was published, answering with those of its classes that the options name."""
    detector = NodDetector(_network(name), options.class_names(), as_it_comes=True, fetch=True)
    return Recipe(ready=detector, test_side=_PUBLISHED_SIDES[options.size])


def fine_tuning(name: str, options: RecipeOptions) -> Recipe[NodDetector]:
    """Return the recipe that fine-tunes a detector. One without published weights first learns on bright images."""
    network = _network(name)
    detector = NodDetector(network, options.class_names())
    phase = _DETECTION[options.size]
    test_side = _TEST_SIDES[options.size]
    if isinstance(network, RetinaNet) and not network.coco:
        start = replace(phase, name="bright-start", steps=phase.steps * 4, dark=False)
        return Recipe((Step(detector, start), Step(detector, phase)), test_side=test_side)
    if options.size is ModelSize.NARROW:
        return Recipe((Step(detector, _PRETRAINED_DETECTION),), test_side=_PRETRAINED_SIDE)
    if options.size is ModelSize.MINIMAL:  # a rate that suits new layers would wreck trained ones
        phase = replace(phase, rate=1e-4, backbone_share=0.1)
    return Recipe((Step(detector, phase),), test_side=test_side)


def with_variant(recipe: Recipe[NodDetector], variant: Variant, size: ModelSize) -> Recipe[NodDetector]:
    """Return the recipe with the variant's U-Net and augmentations in its last phase."""
    *earlier, last = recipe.steps
    detector = replace(
        last.model,
        unet=_UNETS[size] if variant.unet else None,
        patch_light=variant.patch_light,
        shuffle_chance=variant.shuffle_chance,
    )
    return replace(recipe, steps=(*earlier, Step(detector, last.phase)))
