"""Any of transformers' detection models, with the three methods of our RetinaNet.

As there, `images` is (B, 3, H, W) in [0, 1], and `sizes` holds each image's height and width before padding.
"""

import copy
import inspect
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._pytree import tree_map_only
from torchvision.ops import box_convert
from torchvision.transforms.functional import normalize
from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection

from darkbench_adapters.detection.hub_losses import part_of_batch_loss
from darkbench_adapters.errors import InputError
from darkbench_adapters.weights import pretrained
from darkbench_reference.nod.retinanet import ImageOutline, Sizes, Target

_LONGEST_SIDE = 1333
_CLASS_LAYER = re.compile("class_labels_classifier|class_embed|score_head")


def class_names(folder: Path) -> list[str]:
    """Return the class names of the model in this folder, in the order of its labels."""
    names = _from_pretrained(AutoConfig, folder).id2label
    return [str(names.get(label, "N/A")) for label in range(len(names))]


def _from_pretrained(auto_class: Any, folder: Path, **options: Any) -> Any:
    """Load a configuration, processor or model from the folder, without running any code from it."""
    pretrained.quiet_transformers()
    try:
        return auto_class.from_pretrained(folder, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder}: not a detection model of transformers ({str(error).splitlines()[0]}).") from None


@contextmanager
def _in_bfloat16(backbone: nn.Module | None, device_type: str) -> Iterator[None]:
    """Make the backbone, if there is one, compute in bfloat16 and channels-last memory, and answer as it would have."""
    with ExitStack() as hooks, ExitStack() as casting:

        def before(module: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
            casting.enter_context(torch.autocast(device_type, torch.bfloat16))
            return (*(pixels.contiguous(memory_format=torch.channels_last) for pixels in arguments[:1]), *arguments[1:])

        def after(module: nn.Module, arguments: object, output: Any) -> Any:
            casting.close()
            return tree_map_only(Tensor, lambda x: x.float().contiguous() if x.is_floating_point() else x, output)

        if backbone is not None:
            hooks.enter_context(backbone.register_forward_pre_hook(before))
            hooks.enter_context(backbone.register_forward_hook(after))
        yield


@torch.no_grad()
def _with_classes(pretrained_network: Any, old_labels: Sequence[int]) -> Any:
    """Return the network for other classes. One that it knew keeps its weights, and so does "no object"."""
    config = copy.deepcopy(pretrained_network.config)
    old_count = config.num_labels
    config.num_labels = len(old_labels)
    network = AutoModelForObjectDetection.from_config(config)
    old_tensors = pretrained_network.state_dict()
    known = [label for label, old_label in enumerate(old_labels) if old_label >= 0]
    for name, tensor in network.state_dict().items():
        old = old_tensors[name]
        # With as many classes as before, only its name and length tell a class layer.
        is_by_class = old.shape != tensor.shape or (_CLASS_LAYER.search(name) and len(old) - old_count in (0, 1))
        if is_by_class:
            tensor[known] = old[[old_labels[label] for label in known]]
            tensor[len(old_labels) :] = old[old_count:]
        else:
            tensor.copy_(old)
    return network


class HubDetector(nn.Module):
    """The pretrained model in a folder, perhaps with a class layer for other classes.

    `old_labels` then holds the pretrained label of each new class, or a negative number if it has none.
    """

    def __init__(self, folder: Path, old_labels: Sequence[int] | None) -> None:
        super().__init__()
        self.network = _from_pretrained(AutoModelForObjectDetection, folder, use_safetensors=True)
        if old_labels is not None:
            self.network = _with_classes(self.network, old_labels)
        self.processor = _from_pretrained(AutoImageProcessor, folder)
        self.takes_mask = "pixel_mask" in inspect.signature(self.network.forward).parameters

    def save(self, folder: Path, names: Sequence[str], short_side: int | None) -> None:
        """Write the network and its preprocessing as transformers reads them, with these names for its labels."""
        self.network.config.id2label = dict(enumerate(names))
        self.network.config.label2id = {name: label for label, name in enumerate(names)}
        self.network.save_pretrained(folder)
        processor = copy.deepcopy(self.processor)
        if short_side and not dict(processor.size).get("height"):
            processor.size = {"shortest_edge": short_side, "longest_edge": _LONGEST_SIDE}
        processor.save_pretrained(folder)

    def _inputs(self, images: Tensor, sizes: Sizes, other_sizes: Sizes = ()) -> dict[str, Tensor]:
        """Return the network's arguments. Boxes are fractions of each image, so padding is masked or stretched away."""
        if getattr(self.processor, "do_normalize", False):
            images = normalize(images, self.processor.image_mean, self.processor.image_std)
        fixed_size = dict(self.processor.size)
        if fixed_size.get("height"):
            return {"pixel_values": _stretch(images, sizes, (fixed_size["height"], fixed_size["width"]))}
        if not self.takes_mask:
            return {"pixel_values": _stretch(images, sizes, images.shape[2:])}

        heights, widths = zip(*sizes, *other_sizes, strict=True)
        masks = images.new_zeros(len(images), max(heights), max(widths), dtype=torch.long)
        for mask, (height, width) in zip(masks, sizes, strict=True):
            mask[:height, :width] = 1
        return {"pixel_values": images[..., : max(heights), : max(widths)] * masks[:, None], "pixel_mask": masks}

    def _run(self, images: Tensor, sizes: Sizes, other_sizes: Sizes = (), **arguments: Any) -> Any:
        """Return the network's outputs. Only its backbone follows the caller's mixed precision."""
        # These models place boxes in their own layers, which bfloat16 would move by several pixels.
        device_type = images.device.type
        is_mixed = torch.is_autocast_enabled(device_type)
        backbone = getattr(self.network.base_model, "backbone", None)
        with torch.autocast(device_type, enabled=False), _in_bfloat16(backbone if is_mixed else None, device_type):
            return self.network(**self._inputs(images.float(), sizes, other_sizes), **arguments)

    def losses(
        self, images: Tensor, sizes: Sizes, targets: Sequence[Target], batch: Sequence[ImageOutline]
    ) -> dict[str, Tensor]:
        """Return these images' part of the loss of the whole `batch`."""
        labels = []
        for target, (height, width) in zip(targets, sizes, strict=True):
            boxes = box_convert(target["boxes"], "xyxy", "cxcywh") / torch.tensor(
                [width, height] * 2, device=images.device
            )
            labels.append({"class_labels": target["labels"], "boxes": boxes})
        # DETR's auxiliary losses stay as published, since transformers' switch for them also changes its decoder.
        outputs = self._run(images, sizes, [image.size for image in batch], labels=labels)
        counts = [len(target["labels"]) for target in targets]
        with torch.autocast(images.device.type, enabled=False):
            return {"detection": part_of_batch_loss(self.network, outputs, counts, [image.objects for image in batch])}

    @torch.no_grad()
    def detect(self, images: Tensor, sizes: Sizes) -> list[Target]:
        """Return each image's boxes, scores and labels, with no threshold on the score."""
        outputs = self._run(images, sizes)
        detections: list[Target] = self.processor.post_process_object_detection(outputs, 0.0, list(sizes))
        return detections

    def features(self, images: Tensor) -> Tensor:
        """Return the encoder's output, averaged over each image: (B, C)."""
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        outputs = self._run(images, sizes)
        states = outputs.get("encoder_last_hidden_state", outputs.last_hidden_state)
        # Some encoders give tokens, (B, N, C), and others a map for each level, (B, C, h, w).
        tokens: Tensor = states[-1].flatten(2).mT if isinstance(states, list | tuple) else states
        return tokens.float().mean(1)


def _stretch(images: Tensor, sizes: Sizes, new_size: Sequence[int]) -> Tensor:
    """Cut off each image's padding, and resize the rest to `new_size`."""
    stretched = [
        F.interpolate(image[None, :, :height, :width], tuple(new_size), mode="bilinear")
        for image, (height, width) in zip(images, sizes, strict=True)
    ]
    return torch.cat(stretched)
