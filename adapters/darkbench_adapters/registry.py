"""The built-in methods. Nothing is imported until it is used, so listing them is instant."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from darkbench_adapters.errors import unknown
from darkbench_adapters.lazy import Lazy
from darkbench_adapters.method import DETECTOR, ENHANCER, ESTIMATOR, SEGMENTER, SYNTHESIZER, Method, RecipeOptions
from darkbench_adapters.sizes import BACKBONES, ModelSize
from darkbench_adapters.weights.releases import RELEASES, Release

if TYPE_CHECKING:
    from darkbench_adapters.protocols import Recipe, Synthesizer

HUB_PREFIX = "hf:"  # before the repository or folder of any of transformers' detection models
HEAD_SUFFIX = "+elvis"
DEFAULT_SYNTHESIZER = "matched"  # for a user's own footage: the one that the tables on real data favour
USUAL_READY_ENHANCERS = ("sci", "zero-dce", "zero-dce++", "ruas", "gain", "gamma", "clahe")  # rows without --rows

_OUR_LICENCE = "MIT"
_ELVIS = "ELVIS"
_NOD = "Morawski et al., 2021"
_PAIRED_SETS = ("sdsd-indoor", "sdsd-outdoor", "sdsd-static-indoor", "sdsd-static-outdoor", "did", "lol")
_TRACKERS = {
    "minvis": ("MinVIS", "Huang et al., 2022"),
    "genvis": ("GenVIS", "Heo et al., 2023"),
    "dvis": ("DVIS++", "Zhang et al., 2023"),
    "dvis-offline": ("DVIS++ with its refiner", "Zhang et al., 2023"),
}


def _lazy(target: str, *arguments: Any, **options: Any) -> Any:
    return partial(Lazy(f"darkbench_adapters.{target}"), *arguments, **options)


def _synthesizer(name: str, adapter: str, summary: str, citation: str) -> Method:
    return Method(name, SYNTHESIZER, summary, _lazy(f"synthesis.synthesizers:{adapter}"), citation, _OUR_LICENCE)


def _vdpnet(name: str, summary: str, *, angular_loss: bool, fusion: bool) -> Method:
    make = _lazy("synthesis.recipes:vdpnet_recipe", angular_loss=angular_loss, fusion=fusion)
    return Method(name, ESTIMATOR, summary, make, _ELVIS, _OUR_LICENCE)


def _published_enhancer(name: str, release: Release) -> Method:
    source = release.source
    return Method(
        name=name,
        role=ENHANCER,
        summary=f"{source.title}, trained by its authors on {release.trained_on} (weights' licence: {source.licence})",
        make=_lazy("enhancement.published:recipe", name),
        citation=source.citation,
        licence=f"{_OUR_LICENCE}; for its weights, {source.licence}",
        learns=False,
        checkpoints=(name,),
    )


def _plain_enhancer(name: str, what: str) -> Method:
    summary = f"{what}; no training (licence: {_OUR_LICENCE})"
    return Method(name, ENHANCER, summary, _lazy("enhancement.plain:recipe", name), licence=_OUR_LICENCE, learns=False)


def _detector(name: str, summary: str, citation: str, licence: str, *, is_published: bool) -> Method:
    published = _lazy("detection.recipes:published", name) if is_published else None
    make = _lazy("detection.recipes:fine_tuning", name)
    return Method(name, DETECTOR, summary, make, citation, licence, published=published)


def _retinanet(backbone: str, summary: str, *, is_published: bool = False) -> Method:
    method = _detector(f"retinanet-{backbone}", summary, "Lin et al., 2017", _OUR_LICENCE, is_published=is_published)
    return method._replace(checkpoints=(method.name,) if is_published else ())


def hub_detector(name: str) -> Method:
    """Return the method for a name of the form hf:OWNER/NAME or hf:FOLDER."""
    return _detector(name, "any detection model of transformers", "", "as its repository states", is_published=True)


def start_checkpoint(tracker: str, backbone: str) -> str | None:
    """Return the name of the authors' file that a VIS model of the published size starts from, if it needs one."""
    if tracker == "genvis":
        return f"vita-{backbone}"
    return None if backbone.startswith("swin") else f"mask2former-{backbone}"  # the hub has Swin-L's


def _segmenter(tracker: str, backbone: str, size: ModelSize, *, has_head: bool) -> Method:
    title, citation = _TRACKERS[tracker]
    name = f"{tracker}-{backbone}{HEAD_SUFFIX if has_head else ''}"
    checkpoints = [name]
    if size is ModelSize.PUBLISHED and (start := start_checkpoint(tracker, backbone)):
        checkpoints.append(start)
    if name == f"genvis-{BACKBONES[size].cnn}":
        checkpoints.append(f"{name}-clean")  # GenVIS's own release, for Table S2
    return Method(
        name=name,
        role=SEGMENTER,
        summary=f"{title}, with the ELVIS head" if has_head else title,
        make=_lazy("vis.recipes:recipe", tracker, backbone, has_head=has_head),
        citation=f"{citation}; {_ELVIS}" if has_head else citation,
        licence=_OUR_LICENCE,
        size=size,
        checkpoints=tuple(checkpoints),
    )


def _segmenters() -> Iterator[Method]:
    for size in (ModelSize.NARROW, ModelSize.PUBLISHED, ModelSize.MINIMAL):
        backbones = BACKBONES[size]
        for tracker in _TRACKERS:
            transformer = backbones.vit if tracker.startswith("dvis") else backbones.swin
            for backbone in (backbones.cnn, transformer):
                yield _segmenter(tracker, backbone, size, has_head=False)
                yield _segmenter(tracker, backbone, size, has_head=True)


_BUILT_IN = (
    _synthesizer("lv", "Lv", "Lv et al.: gamma darkening and Bayer noise, at random", "Lv et al."),
    _synthesizer("cui", "Cui", "Cui et al.: unprocess to raw, dim and add noise, at random", "Cui et al."),
    _synthesizer("lin", "Lin", "Lin et al.: random darkening, noise estimated from real footage", "Lin et al."),
    _synthesizer("ours", "Elvis", "ELVIS: exposure, blur and noise estimated by VDP-Net", _ELVIS),
    _synthesizer("ours-random", "RandomElvis", "ELVIS's degradation with uniform parameters", _ELVIS),
    _synthesizer("matched", "Matched", "darkbench's own: tone, blur and noise measured directly", "darkbench"),
    _synthesizer("cui-released", "ReleasedCui", "cui as ELVIS released it: its noise is far too weak", _ELVIS),
    _synthesizer("lin-released", "ReleasedLin", "lin as ELVIS released it: most clips are erased", _ELVIS),
    Method(
        name="detr-sam2",
        role=SEGMENTER,
        summary="DETR's boxes, tracked by SAM 2; needs no training",
        make=_lazy("vis.recipes:detr_sam2"),
        citation="Carion et al., 2020; Ravi et al., 2024",
        licence="MIT; its weights are Apache-2.0",
        learns=False,
        knows_coco=True,
    ),
    Method(
        name="sdsd",
        role=ENHANCER,
        summary="SDSD-Net",
        make=_lazy("enhancement.sdsd:recipe"),
        citation="Wang et al., 2021",
        licence=_OUR_LICENCE,
        checkpoints=_PAIRED_SETS,  # the authors trained one model for each set
    ),
    Method("unet", ENHANCER, "NOD's U-Net, as it is pre-trained", _lazy("detection.recipes:unet"), _NOD, _OUR_LICENCE),
    *(_published_enhancer(name, release) for name, release in RELEASES.items()),
    _plain_enhancer("gain", "one gain for each frame, to a mean of 118"),
    _plain_enhancer("gamma", "a gamma curve of 2.2"),
    _plain_enhancer("clahe", "CLAHE of the lightness, with 8x8 tiles and a clip limit of 2"),
    _vdpnet("vdpnet", "VDP-Net, with the cosine loss and temporal fusion", angular_loss=True, fusion=True)._replace(
        checkpoints=("vdpnet",), published=_lazy("synthesis.recipes:authors_vdpnet")
    ),
    _vdpnet("vdpnet-angular", "VDP-Net with the cosine loss, without fusion", angular_loss=True, fusion=False),
    _vdpnet("vdpnet-plain", "VDP-Net with neither", angular_loss=False, fusion=False),
    Method(
        "den",
        ESTIMATOR,
        "Lin et al.'s noise estimator",
        _lazy("synthesis.recipes:den_recipe"),
        "Lin et al.",
        _OUR_LICENCE,
    ),
    *_segmenters(),
    _retinanet("r10", "RetinaNet, minimal"),
    _retinanet("r18", "RetinaNet, narrow, on ResNet-18"),
    _retinanet("r50", "torchvision's RetinaNet, from COCO: NOD's baseline", is_published=True),
    _detector(
        "detr",
        "DETR, from COCO; needs no training",
        "Carion et al., 2020",
        "MIT; its weights are Apache-2.0",
        is_published=True,
    ),
)
METHODS = {method.name: method for method in _BUILT_IN}
SYNTHESIZERS = tuple(name for name, method in METHODS.items() if method.role == SYNTHESIZER)


def synthesizer(name: str) -> Synthesizer:
    """Return a built-in synthesizer."""
    if name not in SYNTHESIZERS:
        raise unknown("synthesizer", name, SYNTHESIZERS)
    adapter: Synthesizer = METHODS[name].make()
    return adapter


def recipe(name: str, size: ModelSize, class_names: tuple[str, ...] = ()) -> Recipe[Any]:
    """Return the recipe of a built-in model."""
    made: Recipe[Any] = METHODS[name].make(RecipeOptions(size, lambda: class_names))
    return made
