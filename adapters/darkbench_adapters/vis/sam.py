"""Segment Anything, prompted by boxes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from darkbench_adapters.protocols import Frame
from darkbench_adapters.tensors import best_device
from darkbench_adapters.weights import pretrained

Segment = Callable[[Frame, NDArray[np.float64]], NDArray[np.bool_]]

_BOXES_AT_ONCE = 32


def box_segmenter(model: str, device: str | None) -> Segment:
    """From a frame and (n, 4) boxes as left, top, right and bottom, to (n, H, W) masks. `model` may be a folder."""
    import torch
    from transformers import SamModel, SamProcessor

    pretrained.quiet_transformers()
    folder = Path(model) if Path(model).is_dir() else pretrained.hub_folder(model)
    place = best_device(device)
    processor: Any = SamProcessor.from_pretrained(folder)
    network: Any = SamModel.from_pretrained(folder)
    network.to(place).eval()

    @torch.no_grad()
    def segment(frame: Frame, boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
        inputs = processor(frame, input_boxes=[boxes.tolist()], return_tensors="pt")
        embedding, masks = network.get_image_embeddings(inputs["pixel_values"].to(place)), []
        for prompts in inputs["input_boxes"].float().split(_BOXES_AT_ONCE, dim=1):
            logits = network(
                image_embeddings=embedding, input_boxes=prompts.to(place), multimask_output=False
            ).pred_masks
            full = processor.post_process_masks(logits, inputs["original_sizes"], inputs["reshaped_input_sizes"])
            masks.append(full[0][:, 0].cpu().numpy())
        return np.concatenate(masks)

    return segment
