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
    """Return a function from a frame and (n, 4) boxes, as left, top, right and bottom, to (n, H, W) masks.

    `model` is a Hugging Face repository of SAM, or a folder that holds one.
    """
    import torch
    from transformers import SamModel, SamProcessor

    pretrained.quiet_transformers()
    folder = Path(model) if Path(model).is_dir() else pretrained.hub_folder(model)
    torch_device = best_device(device)
    processor: Any = SamProcessor.from_pretrained(folder)
    network: Any = SamModel.from_pretrained(folder)
    network.to(torch_device).eval()

    @torch.no_grad()
    def segment(frame: Frame, boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
        inputs = processor(frame, input_boxes=[boxes.tolist()], return_tensors="pt")
        embedding = network.get_image_embeddings(inputs["pixel_values"].to(torch_device))
        masks = []
        for prompts in inputs["input_boxes"].float().split(_BOXES_AT_ONCE, dim=1):
            output = network(image_embeddings=embedding, input_boxes=prompts.to(torch_device), multimask_output=False)
            (frame_masks,) = processor.post_process_masks(
                output.pred_masks, inputs["original_sizes"], inputs["reshaped_input_sizes"]
            )
            masks.append(frame_masks[:, 0].cpu().numpy())
        return np.concatenate(masks)

    return segment
