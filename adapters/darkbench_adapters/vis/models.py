"""MinVIS, GenVIS and DVIS++ behind one protocol."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from msgspec import Struct

from darkbench_adapters.protocols import FramesFrom, Track, VisSample
from darkbench_adapters.weights import pretrained
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.outline import ClipOutline, padded_size

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

    from darkbench_reference.vis.minvis import Clips

Method = Literal["minvis", "genvis", "dvis-segmenter", "dvis", "dvis-offline"]


class Mask2FormerVis(Struct, frozen=True):
    kind: ClassVar[str] = "mask2former-vis"
    version: ClassVar[int] = 5
    method: Method
    size: Architecture
    pretrained: str | None = None
    elvis: bool = False
    frozen_segmenter: bool = False

    def build(self, classes: int) -> Module:
        from darkbench_reference.vis import dvis, genvis, minvis, refiner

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
            from darkbench_adapters.vis import importers

            importers.import_from_hub(module, self.pretrained)
        else:
            loaders = {"res": pretrained.load_resnet, "swi": pretrained.load_swin, "vit": pretrained.load_dinov2}
            loaders[self.size.backbone[:3]](module.get_submodule("backbone"), self.pretrained)

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        from darkbench_adapters.vis import importers

        importers.import_authors(module, file, whole=whole)

    def outline(self, sample: VisSample) -> ClipOutline:
        """Return which instances show in which frames, their labels, and the size that the model sees."""
        return ClipOutline(sample.masks.any((2, 3)), sample.labels, padded_size(*sample.frames.shape[1:3]))

    def losses(
        self, module: Any, batch: Sequence[VisSample], progress: float, outlines: Sequence[ClipOutline] | None = None
    ) -> dict[str, Tensor]:
        """Return these clips' part of the loss of the batch that `outlines` describes, by default just them."""
        whole_batch = outlines or [self.outline(sample) for sample in batch]
        # The model sees padding, so no clip is padded to another's size. The choice rests on the whole batch,
        # since synchronised batch norm needs as many passes in one process as in the next.
        one_size = len({outline.padded_size for outline in whole_batch}) == 1
        groups = [batch] if one_size else [[sample] for sample in batch]
        parts = [module.losses(self._clips(module, group, whole_batch), progress) for group in groups]
        if outlines is None:
            self.end_step(module, lambda value: [value])
        return {name: sum((part[name] for part in parts[1:]), first) for name, first in parts[0].items()}

    def end_step(self, module: Any, gather: Callable[[Any], list[Any]]) -> None:
        """Let the tracks of the whole step join the refiner's class bank."""
        if self.method == "dvis-offline":
            module.bank.admit([track for tracks in gather(module.bank.waiting) for track in tracks])

    def _clips(self, module: Module, batch: Sequence[VisSample], outlines: Sequence[ClipOutline]) -> Clips:
        import torch

        from darkbench_reference.vis.inference import normalise
        from darkbench_reference.vis.losses import NONE, Targets
        from darkbench_reference.vis.minvis import Clips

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
        return Clips(images, clean, targets, length, outlines)

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        from darkbench_reference.vis.inference import find_tracks

        return [Track(*found) for found in find_tracks(module, frames, size, keep)]
