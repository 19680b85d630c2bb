"""RetinaNet and transformers' detectors, alone or with NOD's U-Net and augmentations."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Boxes, BoxSample, Clip, EnhanceSample, Frame
from darkbench_adapters.tensors import floats, levels, unit_images
from darkbench_adapters.weights import pretrained
from darkbench_reference.nod import augment

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

    from darkbench_reference.nod.retinanet import ImageOutline

_STRIDE = 32


class RetinaNet(Struct, frozen=True, tag="retinanet"):
    backbone: str
    width: int = 256
    least_anchor: int = 32
    pretrained: str | None = None  # the backbone's weights
    coco: bool = False  # it starts from torchvision's COCO model instead

    def own_classes(self) -> list[str]:
        from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

        return list(RetinaNet_ResNet50_FPN_Weights.COCO_V1.meta["categories"]) if self.coco else []

    def build(self, new_classes: int | None) -> Module:
        from torchvision.ops import FrozenBatchNorm2d

        from darkbench_reference.nod import retinanet

        classes = new_classes or len(self.own_classes())
        network: Module = retinanet.RetinaNet(self.backbone, classes, self.width, self.least_anchor)
        for norm in network.modules() if self.coco else ():
            if isinstance(norm, FrozenBatchNorm2d):
                norm.eps = 0.0  # as that model was trained
        return network

    def initialise(self, network: Any) -> None:
        if self.coco:
            from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

            self.load(
                network, pretrained.download(RetinaNet_ResNet50_FPN_Weights.COCO_V1.url), "torchvision's RetinaNet"
            )
        elif self.pretrained:
            pretrained.load_resnet(network.backbone.body, self.pretrained)

    def load(self, network: Module, tensors: dict[str, Tensor], source: Path | str) -> None:
        """A class layer for other classes is left as it starts. torchvision itself translates its older names."""
        own = {key: value for key, value in network.state_dict().items() if ".cls_logits." in key}
        kept = {key: value for key, value in own.items() if key in tensors and tensors[key].shape != value.shape}
        try:
            network.load_state_dict(tensors | kept)
        except RuntimeError as error:
            raise InputError(f"{source} does not fit this model: {' '.join(str(error).split())[:300]}") from None


class Hub(Struct, frozen=True, tag="hub"):
    pretrained: str  # a repository, or a folder
    content: str | None = None  # a folder's hash, or a repository's revision

    def _folder(self) -> Path:
        return Path(self.pretrained) if Path(self.pretrained).is_dir() else pretrained.hub_folder(self.pretrained)

    def own_classes(self) -> list[str]:
        from darkbench_adapters.detection.hub_detector import class_names

        return class_names(self._folder())

    def build(self, new_classes: int | None) -> Module:
        from darkbench_adapters.detection.hub_detector import HubDetector

        return HubDetector(self._folder(), new_classes)

    def initialise(self, network: Module) -> None:
        """It is built with its weights."""

    def load(self, network: Module, tensors: dict[str, Tensor], source: Path | str) -> None:
        raise InputError(f"{source}: name a transformers model by its folder, as hf:FOLDER.")


class Restorer(Struct, frozen=True):
    """NOD's U-Net alone, as it is pre-trained: an enhancer of single frames."""

    kind: ClassVar[str] = "nod-unet"
    version: ClassVar[int] = 3
    window: ClassVar[int] = 1
    pretrained: ClassVar[str | None] = None
    width: int
    halvings: int

    def build(self, classes: int) -> Module:
        from torch import nn

        from darkbench_reference.nod.unet import UNet

        return nn.ModuleDict({"unet": UNet(self.width, self.halvings)})

    def initialise(self, module: Module) -> None:
        """It starts from random weights."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        raise InputError(f"{file}: NOD's authors published no weights, so there is no importer.")

    def sample(self, bright: Frame, rng: np.random.Generator) -> EnhanceSample:
        return EnhanceSample(augment.corrupt(bright, rng)[None], bright)

    def losses(self, module: Any, batch: Sequence[EnhanceSample], progress: float) -> dict[str, Tensor]:
        corrupted, bright = (unit_images(np.stack(column), module) for column in zip(*batch, strict=True))
        return {"restoration": (module["unet"](corrupted[:, 0]) - bright).abs().mean()}

    def enhance(self, module: Any, frames: Clip) -> Frame:
        return levels(module["unet"](unit_images(frames, module))[0])


class NodDetector(Struct, frozen=True):
    """A detector for the classes `names`. One that knows them all by name keeps its class layer."""

    kind: ClassVar[str] = "nod-detector"
    version: ClassVar[int] = 2
    detector: RetinaNet | Hub
    names: tuple[str, ...] = ()
    as_it_comes: bool = False  # keep the class layer in any case, and never find the classes that it lacks
    fetch: bool = False  # it is built with its published weights
    unet: Restorer | None = None
    patch_light: bool = False
    shuffle_chance: float = 0.0  # for each object

    @property
    def pretrained(self) -> str | None:
        return self.detector.pretrained

    @property
    def needs(self) -> list[str]:
        """The weights that it downloads."""
        if isinstance(self.detector, RetinaNet) and self.detector.coco:
            return [pretrained.COCO_RETINANET]
        return [self.pretrained] if self.pretrained and not Path(self.pretrained).is_dir() else []

    @property
    def as_written(self) -> bool:
        return isinstance(self.detector, Hub)  # these place boxes in their own layers, which half precision cannot

    def class_names(self) -> list[str]:
        return list(self.names) or self.detector.own_classes()

    def build(self, classes: int) -> Module:
        from torch import nn

        own = [name.strip().lower() for name in self.detector.own_classes()]
        places = [own.index(name) if name in own else -1 for name in (name.strip().lower() for name in self.names)]
        keeps = self.as_it_comes or (-1 not in places and len(set(places)) == len(places))
        module: Any = nn.ModuleDict({"detector": self.detector.build(None if keeps else len(places))})
        module.own_labels = places if keeps and places else list(range(len(places or own)))
        if self.unet is not None:  # last, so that the detector starts as it does without it
            module.update(self.unet.build(0))
        if self.fetch:
            self.initialise(module)
        built: Module = module
        return built

    def initialise(self, module: Any) -> None:
        self.detector.initialise(module["detector"])

    def import_weights(self, module: Any, file: Path, *, whole: bool) -> None:
        from darkbench_adapters.weights import checkpoints

        self.detector.load(module["detector"], checkpoints.read(file), file)

    def augment(self, sample: BoxSample, rng: np.random.Generator) -> BoxSample:
        of_shuffle, of_light = rng.spawn(2)
        image = sample.image
        if self.shuffle_chance:
            image = augment.block_shuffle(image, sample.boxes, of_shuffle, self.shuffle_chance)
        return sample._replace(image=augment.patch_light(image, of_light) if self.patch_light else image)

    def _seen(
        self, module: Any, frames: Sequence[Frame], other_sizes: Sequence[tuple[int, int]] = ()
    ) -> tuple[Tensor, list[tuple[int, int]]]:
        """The frames as the detector gets them, padded to hold `other_sizes` too, and their sizes before padding."""
        sizes = [(frame.shape[0], frame.shape[1]) for frame in frames]
        padded = [-(-max(sides) // _STRIDE) * _STRIDE for sides in zip(*sizes, *other_sizes, strict=True)]
        batch = np.zeros((len(frames), *padded, 3), np.uint8)
        for slot, frame in zip(batch, frames, strict=True):
            slot[: frame.shape[0], : frame.shape[1]] = frame
        images = unit_images(batch, module)
        return images if self.unet is None else module["unet"](images), sizes

    def outline(self, sample: BoxSample) -> ImageOutline:
        """Return the image's size and its number of objects."""
        from darkbench_reference.nod.retinanet import ImageOutline

        return ImageOutline((sample.image.shape[0], sample.image.shape[1]), len(sample.labels))

    def losses(
        self, module: Any, batch: Sequence[BoxSample], progress: float, outlines: Sequence[ImageOutline] | None = None
    ) -> dict[str, Tensor]:
        """Return these images' part of the loss of the batch that `outlines` describes, by default just them."""
        outlines = outlines or [self.outline(sample) for sample in batch]
        targets = [
            {
                "boxes": floats(sample.boxes, module),
                "labels": floats(np.take(module.own_labels, sample.labels), module).long(),
            }
            for sample in batch
        ]
        # Padding adds anchors, so every part of the batch is padded as the whole would be.
        images, sizes = self._seen(module, [sample.image for sample in batch], [outline.size for outline in outlines])
        losses: dict[str, Tensor] = module["detector"].losses(images, sizes, targets, outlines)
        return losses

    def detect(self, module: Any, frame: Frame) -> Boxes:
        (found,) = module["detector"].detect(*self._seen(module, [frame]))
        boxes, scores, labels = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        kept, ours = np.nonzero(labels[:, None] == np.array(module.own_labels))
        return Boxes(boxes[kept], scores[kept], ours)

    def enhanced(self, module: Module, frame: Frame) -> Frame:
        """What the detector is shown."""
        return levels(self._seen(module, [frame])[0][0])[: frame.shape[0], : frame.shape[1]]

    def features(self, module: Any, crops: Clip) -> NDArray[np.float32]:
        vectors: NDArray[np.float32] = module["detector"].features(self._seen(module, list(crops))[0]).cpu().numpy()
        return vectors
