"""Writing a saved transformers detector as an ONNX file."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from darkbench_adapters.detection.hub_detector import HubDetector

_OUTPUTS = ["logits", "pred_boxes"]
_TRACED_SIZE = (320, 448)
_CHECKED_SIZE = (301, 237)  # another shape, since a trace can fix a size without a word
_TOLERANCE = 2e-3


class _LogitsAndBoxes(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.network(pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


@torch.no_grad()
def export_onnx(folder: Path, file: Path) -> None:
    """Write the folder's detector for one image at a time, or raise RuntimeError if onnxruntime then disagrees."""
    detector = HubDetector(folder, None)
    model = _LogitsAndBoxes(detector.network).eval()
    size = dict(detector.processor.size)
    fixed_size = (size["height"], size["width"]) if size.get("height") else None
    any_size = torch.export.Dim.DYNAMIC
    generator = torch.Generator().manual_seed(0)
    torch.onnx.export(
        model,
        (torch.randn(1, 3, *(fixed_size or _TRACED_SIZE), generator=generator),),
        file,
        output_names=_OUTPUTS,
        dynamic_shapes=None if fixed_size else ({2: any_size, 3: any_size},),
        external_data=False,
        verbose=False,
    )
    _remove_source_notes(file)

    pixels = torch.randn(1, 3, *(fixed_size or _CHECKED_SIZE), generator=generator)
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    exported = session.run(_OUTPUTS, {"pixel_values": pixels.numpy()})
    for name, ours, theirs in zip(_OUTPUTS, model(pixels), exported, strict=True):
        if not np.allclose(theirs, ours.numpy(), rtol=_TOLERANCE, atol=_TOLERANCE):
            raise RuntimeError(f"onnxruntime gives other {name} than PyTorch for this model. Leave out --onnx.")


def _remove_source_notes(file: Path) -> None:
    """Remove the stack trace that the exporter keeps with each node, which holds this machine's paths."""
    import onnx

    model = onnx.load(file)
    for node in model.graph.node:
        del node.metadata_props[:]
    onnx.save(model, file)
