"""RetinaNet and transformers' detectors, alone or with NOD's U-Net and augmentations."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from darkbench_adapters.class_names import join_classes
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Boxes, BoxSample, Clip, EnhanceSample, Frame
from darkbench_adapters.tensors import to_float_tensor, to_frame, to_images
from darkbench_adapters.weights import pretrained
from darkbench_reference.nod import augment

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

    from darkbench_reference.nod.retinanet import ImageOutline

_STRIDE = 32  # images are padded to a multiple of this
_NO_LABEL = -1  # stands for a class that the pretrained detector lacks


class RetinaNet(Struct, frozen=True, tag="retinanet"):
    """A RetinaNet, as the detector of a `NodDetector`."""

    backbone: str
    width: int = 256
    least_anchor: int = 32
    pretrained: str | None = None  # the backbone's weights
    coco: bool = False  # it starts from torchvision's COCO model instead

    def pretrained_classes(self) -> list[str]:
        """Return the names of the classes that it was pretrained on, if any, in the order of its labels."""
        from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

        return list(RetinaNet_ResNet50_FPN_Weights.COCO_V1.meta["categories"]) if self.coco else []

    def build(self, old_labels: Sequence[int] | None) -> Module:
        """Return the network with random weights, for one class for each of `old_labels`, or its pretrained ones."""
        from torchvision.ops import FrozenBatchNorm2d

        from darkbench_reference.nod import retinanet

        classes = len(old_labels or self.pretrained_classes())
        network: Module = retinanet.RetinaNet(self.backbone, classes, self.width, self.least_anchor)
        if self.coco:
            for layer in network.modules():
                if isinstance(layer, FrozenBatchNorm2d):
                    layer.eps = 0.0  # as that model was trained
        return network

    def initialise(self, network: Any) -> None:
        """Load the COCO model's weights, or the backbone's."""
        if self.coco:
            from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

            tensors = pretrained.download(RetinaNet_ResNet50_FPN_Weights.COCO_V1.url)
            self.load(network, tensors, "torchvision's RetinaNet")
        elif self.pretrained:
            pretrained.load_resnet(network.backbone.body, self.pretrained)

    def load(self, network: Module, tensors: dict[str, Tensor], source: Path | str) -> None:
        """Load a checkpoint of torchvision's RetinaNet, but not its class layer if that is for other classes."""
        new_class_layer = {
            key: value
            for key, value in network.state_dict().items()
            if ".cls_logits." in key and key in tensors and tensors[key].shape != value.shape
        }
        try:
            network.load_state_dict(tensors | new_class_layer)  # torchvision itself translates its older names
        except RuntimeError as error:
            detail = " ".join(str(error).split())[:300]
            raise InputError(f"{source} does not fit this model: {detail}") from None


class Hub(Struct, frozen=True, tag="hub"):
    """One of transformers' detection models, as the detector of a `NodDetector`."""

    pretrained: str  # a repository, or a folder
    content: str | None = None  # a folder's hash, or a repository's revision

    def _folder(self) -> Path:
        return Path(self.pretrained) if Path(self.pretrained).is_dir() else pretrained.hub_folder(self.pretrained)

    def pretrained_classes(self) -> list[str]:
        """Return the names of the classes that it was pretrained on, in the order of its labels."""
        from darkbench_adapters.detection.hub_detector import class_names

        return class_names(self._folder())

    def build(self, old_labels: Sequence[int] | None) -> Module:
        """Return the pretrained network. With `old_labels`, its class layer is for those classes alone."""
        from darkbench_adapters.detection.hub_detector import HubDetector

        return HubDetector(self._folder(), old_labels)

    def initialise(self, network: Module) -> None:
        """Do nothing, since it is built with its weights."""

    def load(self, network: Module, tensors: dict[str, Tensor], source: Path | str) -> None:
        """Raise InputError: these models are read from a folder, not from a checkpoint file."""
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
        """Return the U-Net, under the name that it has in a `NodDetector`'s module."""
        from torch import nn

        from darkbench_reference.nod.unet import UNet

        return nn.ModuleDict({"unet": UNet(self.width, self.halvings)})

    def initialise(self, module: Module) -> None:
        """Do nothing, since it starts from random weights."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Raise InputError: there is no published checkpoint to import."""
        raise InputError(f"{file}: NOD's authors published no weights, so there is no importer.")

    def sample(self, bright: Frame, rng: np.random.Generator) -> EnhanceSample:
        """Return a training pair: the corrupted frame, and the frame itself."""
        return EnhanceSample(augment.corrupt(bright, rng)[None], bright)

    def losses(self, module: Any, batch: Sequence[EnhanceSample], progress: float) -> dict[str, Tensor]:
        """Return the L1 error of the restored frames."""
        corrupted = to_images(np.stack([sample.frames for sample in batch]), module)  # (B, 1, 3, H, W)
        bright = to_images(np.stack([sample.truth for sample in batch]), module)
        return {"restoration": (module["unet"](corrupted[:, 0]) - bright).abs().mean()}

    def enhance(self, module: Any, frames: Clip) -> Frame:
        """Return the restored frame of a window of one."""
        return to_frame(module["unet"](to_images(frames, module))[0])


def _round_up_to_stride(length: int) -> int:
    return -(-length // _STRIDE) * _STRIDE


class NodDetector(Struct, frozen=True):
    """A detector for the classes `names`, with any of NOD's parts.

    A RetinaNet that knows all these classes by name keeps its class layer. A transformers model keeps their rows of it.
    """

    kind: ClassVar[str] = "nod-detector"
    version: ClassVar[int] = 6
    detector: RetinaNet | Hub
    names: tuple[str, ...] = ()
    as_it_comes: bool = False  # keep the class layer in any case, and never find the classes that it lacks
    fetch: bool = False  # it is built with its published weights
    unet: Restorer | None = None
    patch_light: bool = False
    shuffle_chance: float = 0.0  # for each object

    @property
    def pretrained(self) -> str | None:
        """The repository or folder of the detector's starting weights, if any."""
        return self.detector.pretrained

    @property
    def needs(self) -> list[str]:
        """The names of the weights that it downloads."""
        if isinstance(self.detector, RetinaNet) and self.detector.coco:
            return [pretrained.COCO_RETINANET]
        return [self.pretrained] if self.pretrained and not Path(self.pretrained).is_dir() else []

    @property
    def is_third_party(self) -> bool:
        """Whether its code is from elsewhere, and so keeps its own memory layout."""
        return isinstance(self.detector, Hub)

    @property
    def allows_mixed_precision(self) -> bool:
        """Whether it may run in mixed precision all the same. One that is as it was published runs as published."""
        return not self.as_it_comes

    def class_names(self) -> list[str]:
        """Return the names of the classes that it reports: `names`, or else the pretrained detector's."""
        return list(self.names) or self.detector.pretrained_classes()

    def build(self, classes: int) -> Module:
        """Return a module with the parts "detector" and, if there is one, "unet".

        Its attribute `detector_labels` holds the detector's label for each of `class_names`.
        """
        from torch import nn

        known = self.detector.pretrained_classes()
        labels = [_NO_LABEL if label is None else label for label in join_classes(self.names, known)]
        knows_all = _NO_LABEL not in labels and len(set(labels)) == len(labels)
        if isinstance(self.detector, Hub):  # it may leave darkbench, and must then name these classes and no others
            knows_all = not labels or labels == list(range(len(known)))
        keeps_class_layer = self.as_it_comes or knows_all

        module = nn.ModuleDict({"detector": self.detector.build(None if keeps_class_layer else labels)})
        if not labels:
            labels = list(range(len(known)))
        elif not keeps_class_layer:
            labels = list(range(len(labels)))
        vars(module)["detector_labels"] = labels
        if self.unet is not None:  # last, so that the detector starts as it does without it
            module["unet"] = self.unet.build(0).get_submodule("unet")
        if self.fetch:
            self.initialise(module)
        return module

    def initialise(self, module: Any) -> None:
        """Give the detector its pretrained weights."""
        self.detector.initialise(module["detector"])

    def import_weights(self, module: Any, file: Path, *, whole: bool) -> None:
        """Load a checkpoint file into the detector."""
        from darkbench_adapters.weights import checkpoints

        self.detector.load(module["detector"], checkpoints.read(file), file)

    def augment(self, sample: BoxSample, rng: np.random.Generator) -> BoxSample:
        """Return the sample after block shuffle and patch-wise light, where they are switched on."""
        shuffle_rng, light_rng = rng.spawn(2)
        image = sample.image
        if self.shuffle_chance:
            image = augment.block_shuffle(image, sample.boxes, shuffle_rng, self.shuffle_chance)
        if self.patch_light and light_rng.random() < augment.LIGHT_CHANCE:
            image = augment.patch_light(image, light_rng)
        return sample._replace(image=image)

    def _detector_input(
        self, module: Any, frames: Sequence[Frame], other_sizes: Sequence[tuple[int, int]] = ()
    ) -> tuple[Tensor, list[tuple[int, int]]]:
        """Return the frames as the detector gets them, (B, 3, H, W), and their sizes before padding.

        They are padded to hold `other_sizes` too, and have passed through the U-Net if there is one.
        """
        sizes = [(frame.shape[0], frame.shape[1]) for frame in frames]
        heights, widths = zip(*sizes, *other_sizes, strict=True)
        shape = (len(frames), _round_up_to_stride(max(heights)), _round_up_to_stride(max(widths)), 3)
        batch = np.zeros(shape, np.uint8)
        for padded, frame in zip(batch, frames, strict=True):
            padded[: frame.shape[0], : frame.shape[1]] = frame
        images = to_images(batch, module)
        if self.unet is not None:
            images = module["unet"](images)
        return images, sizes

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
                "boxes": to_float_tensor(sample.boxes, module),
                "labels": to_float_tensor(np.take(module.detector_labels, sample.labels), module).long(),
            }
            for sample in batch
        ]
        # Padding adds anchors, so every part of the batch is padded as the whole would be.
        batch_sizes = [outline.size for outline in outlines]
        images, sizes = self._detector_input(module, [sample.image for sample in batch], batch_sizes)
        losses: dict[str, Tensor] = module["detector"].losses(images, sizes, targets, outlines)
        return losses

    def detect(self, module: Any, frame: Frame) -> Boxes:
        """Return the frame's detections, with labels that index `class_names`. Other classes are dropped."""
        images, sizes = self._detector_input(module, [frame])
        (detections,) = module["detector"].detect(images, sizes)
        arrays = {key: detections[key].cpu().numpy() for key in ("boxes", "scores", "labels")}
        kept, labels = np.nonzero(arrays["labels"][:, None] == np.array(module.detector_labels))
        return Boxes(arrays["boxes"][kept], arrays["scores"][kept], labels)

    def enhanced(self, module: Module, frame: Frame) -> Frame:
        """Return the frame as the detector is shown it, after the U-Net if there is one."""
        images, _ = self._detector_input(module, [frame])
        return to_frame(images[0])[: frame.shape[0], : frame.shape[1]]

    def features(self, module: Any, crops: Clip) -> NDArray[np.float32]:
        """Return the detector's feature vector for each crop: (N, C) from (N, H, W, 3)."""
        images, _ = self._detector_input(module, list(crops))
        vectors: NDArray[np.float32] = module["detector"].features(images).cpu().numpy()
        return vectors
