"""Turns the loss that transformers gives for some images into their part of the loss of a whole batch.

Its detectors divide by the number of boxes that they are shown, and no argument sets another divisor.
"""

from collections.abc import Sequence
from typing import Any

import torch
from accelerate.utils import reduce
from torch import Tensor
from transformers.loss.loss_deformable_detr import DeformableDetrForObjectDetectionLoss
from transformers.loss.loss_for_object_detection import ForObjectDetectionLoss
from transformers.loss.loss_lw_detr import LwDetrForObjectDetectionLoss


def part_of_batch_loss(network: Any, outputs: Any, counts: Sequence[int], batch_counts: Sequence[int]) -> Tensor:
    """Return `outputs.loss` rescaled to the divisors of the whole batch, so that the parts of a batch add up.

    `counts` holds the number of boxes in each image that the network saw, and `batch_counts` in each of the batch.
    """
    groups = getattr(network.config, "group_detr", 1)  # sets of queries, each matched to every box
    box_scale = _divisor_used(network, groups * sum(counts)) / max(groups * sum(batch_counts), 1)
    loss: Tensor = outputs.loss
    if network.loss_function is not ForObjectDetectionLoss:
        return box_scale * loss

    # DETR's class term is the exception: a weighted mean over all queries.
    def class_weight(box_counts: Sequence[int]) -> float:
        queries = outputs.logits.shape[1]
        matched = sum(min(count, queries) for count in box_counts)
        return float(matched + network.config.eos_coefficient * (queries * len(box_counts) - matched))

    class_loss = torch.stack([term for name, term in outputs.loss_dict.items() if name.startswith("loss_ce")]).sum()
    class_scale = class_weight(counts) / class_weight(batch_counts)
    return box_scale * (loss - class_loss) + class_scale * class_loss


def _divisor_used(network: Any, boxes: int) -> float:
    """Return the number that transformers has divided by. Each family of losses treats other processes its own way."""
    divides_twice = network.loss_function in (ForObjectDetectionLoss, DeformableDetrForObjectDetectionLoss)
    averages_processes = divides_twice or network.loss_function is LwDetrForObjectDetectionLoss
    if torch.distributed.is_initialized() and averages_processes:
        mean = float(reduce(torch.tensor(float(boxes), device=network.device), "mean"))
        if divides_twice:  # by the number of processes
            mean /= torch.distributed.get_world_size()
        return max(mean, 1)
    return max(boxes, 1)
