"""Names to adapters. Nothing is imported until it is asked for, so listing names is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from darkbench_adapters.errors import unknown

if TYPE_CHECKING:
    from darkbench_adapters.phases import ScaleName
    from darkbench_adapters.protocols import Enhancer, Estimator, Recipe, Synthesizer, VisModel


class Entry(NamedTuple):
    target: str  # module:attribute
    summary: str


SYNTHESIZERS = {
    "lv": Entry(
        "darkbench_adapters.synthesis.synthesizers:Lv", "Lv et al.: gamma darkening and Bayer noise, at random"
    ),
    "cui": Entry(
        "darkbench_adapters.synthesis.synthesizers:Cui", "Cui et al.: unprocess to raw, dim and add noise, at random"
    ),
    "lin": Entry(
        "darkbench_adapters.synthesis.synthesizers:Lin",
        "Lin et al.: random darkening, noise estimated from real footage",
    ),
    "ours": Entry(
        "darkbench_adapters.synthesis.synthesizers:Elvis", "ELVIS: exposure, blur and noise estimated by VDP-Net"
    ),
    "ours-random": Entry(
        "darkbench_adapters.synthesis.synthesizers:RandomElvis", "ELVIS's degradation with uniform parameters"
    ),
    "matched": Entry(
        "darkbench_adapters.synthesis.synthesizers:Matched", "darkbench's own: tone, blur and noise measured directly"
    ),
    "cui-released": Entry(
        "darkbench_adapters.synthesis.synthesizers:ReleasedCui", "cui as ELVIS released it: its noise is far too weak"
    ),
    "lin-released": Entry(
        "darkbench_adapters.synthesis.synthesizers:ReleasedLin", "lin as ELVIS released it: most clips are erased"
    ),
}
ESTIMATORS = {
    "vdpnet": Entry(
        "darkbench_adapters.synthesis.estimators:recipe", "VDP-Net, with the cosine loss and temporal fusion"
    ),
    "vdpnet-angular": Entry(
        "darkbench_adapters.synthesis.estimators:recipe", "VDP-Net with the cosine loss, without fusion"
    ),
    "vdpnet-plain": Entry("darkbench_adapters.synthesis.estimators:recipe", "VDP-Net with neither"),
    "den": Entry("darkbench_adapters.synthesis.estimators:recipe", "Lin et al.'s noise estimator"),
}
ENHANCERS = {
    "sdsd": Entry("darkbench_adapters.enhancement.sdsd:recipe", "SDSD-Net"),
    "unet": Entry("darkbench_adapters.detection.recipes:restorer", "NOD's U-Net, as it is pre-trained"),
}
HUB_PREFIX = "hf:"  # before the repository or folder of any of transformers' detection models
DETECTORS = {
    "retinanet-r10": "RetinaNet, minimal (smoke scale)",
    "retinanet-r18": "RetinaNet, narrow, on ResNet-18 (small scale)",
    "retinanet-r50": "torchvision's RetinaNet, from COCO: NOD's baseline (paper scale)",
    "detr": "DETR, from COCO; needs no training",
}
READY_MODELS = {
    "detr-sam2": Entry(
        "darkbench_adapters.vis.detr_sam2:for_scale", "DETR's boxes, tracked by SAM 2; needs no training"
    )
}


class Backbones(NamedTuple):
    cnn: str
    swin: str
    vit: str


BACKBONES = {
    "smoke": Backbones("r10", "swinn", "vitn"),
    "small": Backbones("r18", "swint", "vits"),
    "paper": Backbones("r50", "swinl", "vitl"),
}
_METHODS = {"minvis": "MinVIS", "genvis": "GenVIS", "dvis": "DVIS++", "dvis-offline": "DVIS++ with its refiner"}
_ELVIS = "+elvis"
PAIRED_SETS = ("sdsd-indoor", "sdsd-outdoor", "sdsd-static-indoor", "sdsd-static-outdoor", "did", "lol")


def vis_models(scale: str) -> dict[str, Entry]:
    cnn, swin, vit = BACKBONES[scale]
    return {
        f"{method}-{backbone}{head}": Entry(
            "darkbench_adapters.vis.recipes:recipe", title + (head and " with the ELVIS head")
        )
        for method, title in _METHODS.items()
        for backbone in (cnn, vit if method.startswith("dvis") else swin)
        for head in ("", _ELVIS)
    }


def checkpoint_names(scale: str) -> list[str]:
    """What a file of weights from elsewhere may stand for. SDSD-Net's is named for its data set."""
    cnn, swin, vit = BACKBONES[scale]
    starts = [f"mask2former-{cnn}", f"mask2former-{vit}", f"vita-{cnn}", f"vita-{swin}"] if scale == "paper" else []
    return [*vis_models(scale), f"genvis-{cnn}-clean", *starts, "vdpnet", "retinanet-r50", *PAIRED_SETS, "fid"]


def is_detector(name: str) -> bool:
    return name in DETECTORS or name.startswith(HUB_PREFIX)


def split_vis_name(name: str) -> tuple[Any, str, bool]:
    """The method, the backbone, and whether there is an ELVIS head."""
    method, _, backbone = name.removesuffix(_ELVIS).rpartition("-")
    return method, backbone, name.endswith(_ELVIS)


def _load(kind: str, entries: dict[str, Entry], name: str) -> Any:
    if name not in entries:
        raise unknown(kind, name, entries)
    module, _, attribute = entries[name].target.partition(":")
    return getattr(import_module(module), attribute)


def synthesizer(name: str) -> Synthesizer:
    result: Synthesizer = _load("synthesizer", SYNTHESIZERS, name)()
    return result


def estimator(name: str, scale: ScaleName) -> Recipe[Estimator]:
    result: Recipe[Estimator] = _load("estimator", ESTIMATORS, name)(name, scale)
    return result


def enhancer(name: str, scale: ScaleName) -> Recipe[Enhancer]:
    result: Recipe[Enhancer] = _load("enhancer", ENHANCERS, name)(name, scale)
    return result


def vis_model(name: str, scale: ScaleName, head_layers: int | None = None) -> Recipe[VisModel]:
    result: Recipe[VisModel] = _load(f"{scale}-scale VIS model", vis_models(scale), name)(name, scale, head_layers)
    return result


def ready_model(name: str, scale: ScaleName) -> Any:
    return _load("ready model", READY_MODELS, name)(scale)


def authors_estimator(name: str) -> Estimator:
    """The estimator that the authors' checkpoint of that name fits."""
    from darkbench_adapters.synthesis.estimators import AUTHORS_VDPNET

    if name != "vdpnet":
        raise unknown("estimator checkpoint", name, ["vdpnet"])
    return AUTHORS_VDPNET
