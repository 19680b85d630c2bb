"""The detectors' sizes and schedules at each scale, and NOD's variants of them."""

from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from darkbench_adapters.detection.detectors import Hub, NodDetector, Restorer, RetinaNet
from darkbench_adapters.fingerprints import files_digest
from darkbench_adapters.phases import Augmentation, Phase, ScaleName, SgdPhase
from darkbench_adapters.protocols import Recipe, Step
from darkbench_adapters.registry import HUB_PREFIX
from darkbench_adapters.weights import pretrained

_RETINANETS = {
    "retinanet-r10": RetinaNet("resnet10", 16, 8),
    "retinanet-r18": RetinaNet("resnet18", 48, 20, pretrained.RESNET18),
    "retinanet-r50": RetinaNet("resnet50", coco=True),
}
_UNETS = {"smoke": Restorer(4, 1), "small": Restorer(8, 2), "paper": Restorer(32, 4)}

_QUICK: dict[str, Any] = {"warmup": 0.05, "cosine_periods": (1.0,), "clip_norm": 1.0}
_ADAMW: dict[str, Any] = {"weight_decay": 0.05, "backbone_share": 0.3, **_QUICK}
_MMDETECTION = Augmentation((800,))
# The paper gives the optimisers, rates and batches. The step counts follow its authors' checkpoint names:
# 130,000 of pre-training, and 120 epochs of Sony's 2,571 images. The rest is MMDetection's habit.
_PRETRAINING = {
    "smoke": Phase("unet", 4, 2, 1e-3, crop=32),
    "small": Phase("unet", 300, 16, 1e-2, crop=48, **_QUICK),
    "paper": Phase("unet", 130_000, 64, 1e-4, crop=256),
}
_DETECTION = {
    "smoke": Phase("detector", 4, 2, 1e-3, augmentation=Augmentation((54, 64), canvas=(64, 96)), **_ADAMW),
    "small": Phase("detector", 200, 6, 1e-3, augmentation=Augmentation((128, 144, 160), canvas=(128, 224)), **_ADAMW),
    "paper": SgdPhase("detector", 38_565, 8, 1e-4, weight_decay=1e-4, augmentation=_MMDETECTION, micro_batch=4),
}
_TEST_SIDES = {"smoke": 64, "small": 144, "paper": 800}
_OWN_SIDES = {"smoke": 160, "small": 800, "paper": 800}  # for models that were trained elsewhere


class Variant(NamedTuple):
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


def restorer(name: str, scale: ScaleName) -> Recipe[Restorer]:
    return Recipe((Step(_UNETS[scale], _PRETRAINING[scale]),))


def _network(name: str) -> RetinaNet | Hub:
    if name in _RETINANETS:
        return _RETINANETS[name]
    if name == "detr":
        return Hub(pretrained.DETR)
    place = name.removeprefix(HUB_PREFIX)
    return Hub(place, files_digest([Path(place)]) if Path(place).is_dir() else pretrained.hub_folder(place).name)


def ready(
    name: str, scale: ScaleName, names: tuple[str, ...], *, given: bool = False
) -> tuple[NodDetector, int] | None:
    """The detector as it was published, with the short side to test it at; None for one that has no weights.

    With `given`, its weights come from a file and are not fetched.
    """
    network = _network(name)
    published = isinstance(network, Hub) or network.coco
    return (NodDetector(network, names, as_it_comes=True, fetch=not given), _OWN_SIDES[scale]) if published else None


def recipe(name: str, scale: ScaleName, names: tuple[str, ...], variant: str = "fine-tuned") -> Recipe[NodDetector]:
    """A detector without published weights first learns on bright images."""
    plain, own, phase = NodDetector(_network(name), names), VARIANTS[variant], _DETECTION[scale]
    unet = _UNETS[scale] if own.unet else None
    model = replace(plain, unet=unet, patch_light=own.patch_light, shuffle_chance=own.shuffle_chance)
    if ready(name, scale, names) is None:
        start = replace(phase, name="bright-start", steps=phase.steps * 4, dark=False)
        return Recipe((Step(plain, start), Step(model, phase)), test_side=_TEST_SIDES[scale])
    if scale != "paper":  # a rate that suits new layers would wreck trained ones
        phase = replace(phase, rate=1e-4, backbone_share=0.1)
    return Recipe((Step(model, phase),), test_side=_TEST_SIDES[scale])
