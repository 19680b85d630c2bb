"""The estimators' sizes and schedules for each model size."""

from typing import Any

from msgspec.structs import replace

from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Estimator, Recipe, Step
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.synthesis.estimators import WINDOW, Den, VdpNet
from darkbench_adapters.synthesis.narrow_estimators import PATCH, NarrowDen, NarrowVdpNet
from darkbench_adapters.weights import pretrained

_QUICK: dict[str, Any] = {"crop": PATCH, "weight_decay": 0.3, "warmup": 0.05, "cosine_periods": (1.0,)}
_PUBLISHED: dict[str, Any] = {"batch": 16, "rate": 2e-4, "betas": (0.5, 0.999)}
# The papers count epochs: 100 over YouTube-VIS's 2,238 videos, and 10 over its 61,845 frames.
_VDPNET: dict[ModelSize, tuple[Any, Phase]] = {
    ModelSize.MINIMAL: (
        VdpNet("resnet10", 32, None, stages=2),
        Phase("vdpnet", 6, 4, 1e-3, frames=WINDOW, crop=32),
    ),
    ModelSize.NARROW: (
        NarrowVdpNet(128),
        Phase("vdpnet", 3000, 32, 4e-3, frames=WINDOW, distinct_samples=4096, **_QUICK),
    ),
    ModelSize.PUBLISHED: (
        VdpNet("resnet18", 256, pretrained.RESNET18),
        Phase("vdpnet", 13_988, frames=WINDOW, crop=256, **_PUBLISHED),
    ),
}
_DEN: dict[ModelSize, tuple[Estimator, Phase]] = {
    ModelSize.MINIMAL: (Den(4, 32), Phase("den", 6, 4, 1e-3, crop=32)),
    ModelSize.NARROW: (NarrowDen(128), Phase("den", 3000, 32, 4e-3, distinct_samples=6144, **_QUICK)),
    ModelSize.PUBLISHED: (Den(32, 64), Phase("den", 38_653, crop=64, **_PUBLISHED)),
}


def vdpnet_recipe(options: RecipeOptions, *, angular_loss: bool, fusion: bool) -> Recipe[Estimator]:
    """Return VDP-Net's recipe, with or without the two parts that ELVIS's Table 4 ablates."""
    model, phase = _VDPNET[options.size]
    return Recipe((Step(replace(model, angular_loss=angular_loss, fusion=fusion), phase),))


def authors_vdpnet(options: RecipeOptions) -> Recipe[Estimator]:
    """Return the VDP-Net that the authors' checkpoint fits."""
    return Recipe(ready=VdpNet("resnet18", 256, None, released_labels=True))


def den_recipe(options: RecipeOptions) -> Recipe[Estimator]:
    """Return the recipe of Lin's estimator."""
    return Recipe((Step(*_DEN[options.size]),))
