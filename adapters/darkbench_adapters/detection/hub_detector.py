"""Any of transformers' detection models, with the three methods of our RetinaNet."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import box_convert
from torchvision.transforms.functional import normalize
from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection

from darkbench_adapters.detection.hub_losses import part_of_batch_loss
from darkbench_adapters.errors import InputError
from darkbench_adapters.weights import pretrained
from darkbench_reference.nod.retinanet import ImageOutline, Sizes, Target


def class_names(folder: Path) -> list[str]:
    names = _loaded(AutoConfig, folder).id2label
    return [str(names.get(number, "N/A")) for number in range(len(names))]


def _loaded(kind: Any, folder: Path, **options: Any) -> Any:
    pretrained.quiet_transformers()
    try:
        return kind.from_pretrained(folder, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder}: not a detection model of transformers ({str(error).splitlines()[0]}).") from None


class HubDetector(nn.Module):
    def __init__(self, folder: Path, new_classes: int | None) -> None:
        """With `new_classes`, the class layer starts anew."""
        super().__init__()
        changes = {} if new_classes is None else {"num_labels": new_classes, "ignore_mismatched_sizes": True}
        self.network = _loaded(AutoModelForObjectDetection, folder, use_safetensors=True, **changes)
        self.processor = _loaded(AutoImageProcessor, folder)
        self.takes_mask = "pixel_mask" in inspect.signature(self.network.forward).parameters

    def _inputs(self, images: Tensor, sizes: Sizes, other_sizes: Sizes = ()) -> dict[str, Tensor]:
        """Boxes are fractions of each image, so padding is either masked or stretched away."""
        processor, fixed = self.processor, dict(self.processor.size)
        if getattr(processor, "do_normalize", False):
            images = normalize(images, processor.image_mean, processor.image_std)
        if fixed.get("height") or not self.takes_mask:
            size = (fixed["height"], fixed["width"]) if fixed.get("height") else images.shape[2:]
            own = (image[None, :, :height, :width] for image, (height, width) in zip(images, sizes, strict=True))
            return {"pixel_values": torch.cat([F.interpolate(image, size, mode="bilinear") for image in own])}
        mask = images.new_zeros(len(images), *map(max, zip(*sizes, *other_sizes, strict=True)), dtype=torch.long)
        for inside, (height, width) in zip(mask, sizes, strict=True):
            inside[:height, :width] = 1
        return {"pixel_values": images[..., : mask.shape[1], : mask.shape[2]] * mask[:, None], "pixel_mask": mask}

    def losses(
        self, images: Tensor, sizes: Sizes, targets: Sequence[Target], batch: Sequence[ImageOutline]
    ) -> dict[str, Tensor]:
        """Return these images' part of the loss of the whole `batch`."""
        labels = [
            {
                "class_labels": target["labels"],
                "boxes": box_convert(target["boxes"], "xyxy", "cxcywh") / images.new_tensor(size[::-1] * 2),
            }
            for target, size in zip(targets, sizes, strict=True)
        ]
        outputs = self.network(**self._inputs(images, sizes, [image.size for image in batch]), labels=labels)
        counts = [len(target["labels"]) for target in targets]
        return {"detection": part_of_batch_loss(self.network, outputs, counts, [image.objects for image in batch])}

    @torch.no_grad()
    def detect(self, images: Tensor, sizes: Sizes) -> list[Target]:
        outputs = self.network(**self._inputs(images, sizes))
        found: list[Target] = self.processor.post_process_object_detection(outputs, 0.0, list(sizes))
        return found

    def features(self, images: Tensor) -> Tensor:
        """The encoder's output, averaged over the image."""
        outputs = self.network(**self._inputs(images, [(images.shape[2], images.shape[3])] * len(images)))
        states: Tensor = outputs.get("encoder_last_hidden_state", outputs.last_hidden_state)
        states = states[-1].flatten(2).mT if isinstance(states, list | tuple) else states
        return states.float().mean(1)
