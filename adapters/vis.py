"""MinVIS, GenVIS and DVIS++ behind one protocol."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec import Struct

from adapters import weights
from adapters.protocols import FramesFrom, Track, VisSample
from reference_impl.vis.config import Architecture

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Method = Literal["minvis", "genvis", "dvis-segmenter", "dvis", "dvis-offline"]


class Mask2FormerVis(Struct, frozen=True):
    version: ClassVar[int] = 4
    method: Method
    size: Architecture
    pretrained: str | None = None
    elvis: bool = False
    frozen_segmenter: bool = False

    def build(self, classes: int) -> Module:
        from reference_impl.vis import dvis, genvis, minvis, refiner

        kinds = {
            "minvis": minvis.MinVis,
            "genvis": genvis.GenVis,
            "dvis-segmenter": dvis.ContrastiveSegmenter,
            "dvis": dvis.Dvis,
            "dvis-offline": refiner.OfflineDvis,
        }
        module = kinds[self.method](self.size, classes)
        if self.elvis:
            module.add_enhancement_head()
        if self.frozen_segmenter:
            module.freeze_segmenter()
        return module

    def initialise(self, module: Module) -> None:
        if self.pretrained is None:
            return
        if "mask2former" in self.pretrained:
            from adapters import vis_checkpoints

            vis_checkpoints.import_from_hub(module, self.pretrained)
        else:
            loaders = {"res": weights.load_resnet, "swi": weights.load_swin, "vit": weights.load_dinov2}
            loaders[self.size.backbone[:3]](module.get_submodule("backbone"), self.pretrained)

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        from adapters import vis_checkpoints

        vis_checkpoints.import_authors(module, file, whole=whole)

    def losses(self, module: Any, batch: Sequence[VisSample], progress: float) -> dict[str, Tensor]:
        import torch

        from reference_impl.vis.inference import normalise
        from reference_impl.vis.losses import NONE, Targets
        from reference_impl.vis.minvis import Clips

        device, length = next(module.parameters()).device, len(batch[0].frames)
        images = normalise([frame for sample in batch for frame in sample.frames], device)
        clean = normalise([frame for sample in batch for frame in sample.clean], device) if self.elvis else images
        slots = max(1, *(len(sample.labels) for sample in batch))
        labels = torch.full((len(batch), length, slots), NONE)
        masks = torch.zeros(len(batch), length, slots, *images.shape[2:], dtype=torch.bool)
        for index, sample in enumerate(batch):
            _, count, height, width = sample.masks.shape
            labels[index, :, :count] = torch.from_numpy(sample.labels)
            masks[index, :, :count, :height, :width] = torch.from_numpy(sample.masks)
        targets = Targets(labels.flatten(0, 1).to(device), masks.flatten(0, 1).to(device))
        losses: dict[str, Tensor] = module.losses(Clips(images, clean, targets, length), progress)
        return losses

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        from reference_impl.vis.inference import find_tracks

        return [Track(*found) for found in find_tracks(module, frames, size, keep)]
