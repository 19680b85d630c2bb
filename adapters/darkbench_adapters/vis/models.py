"""The adapter of MinVIS, GenVIS and DVIS++. PyTorch is imported only when a model is used."""

from collections.abc import Callable, Sequence
from itertools import chain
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

# The last three are DVIS++'s training stages: its segmenter, its online tracker and its offline refiner.
Method = Literal["minvis", "genvis", "dvis-segmenter", "dvis", "dvis-offline"]


class Mask2FormerVis(Struct, frozen=True):
    """A trainable video instance segmentation model that is built on Mask2Former."""

    kind: ClassVar[str] = "mask2former-vis"
    version: ClassVar[int] = 5
    method: Method
    size: Architecture
    pretrained: str | None = None  # the Hugging Face repository of the backbone, or of a whole Mask2Former
    elvis: bool = False  # whether it has the ELVIS enhancement head
    frozen_segmenter: bool = False

    def build(self, classes: int) -> Module:
        """Return the model with random weights."""
        from darkbench_reference.vis import dvis, genvis, minvis, refiner

        model_classes = {
            "minvis": minvis.MinVis,
            "genvis": genvis.GenVis,
            "dvis-segmenter": dvis.ContrastiveSegmenter,
            "dvis": dvis.Dvis,
            "dvis-offline": refiner.OfflineDvis,
        }
        module = model_classes[self.method](self.size, classes)
        if self.elvis:
            module.add_enhancement_head()
        if self.frozen_segmenter:
            module.freeze_segmenter()
        return module

    def initialise(self, module: Module) -> None:
        """Load the weights of the `pretrained` repository, if there is one, into a new module."""
        if self.pretrained is None:
            return
        backbone = module.get_submodule("backbone")
        if "mask2former" in self.pretrained:
            from darkbench_adapters.vis import importers

            importers.import_from_hub(module, self.pretrained)
        elif self.size.backbone.startswith("resnet"):
            pretrained.load_resnet(backbone, self.pretrained)
        elif self.size.backbone.startswith("swin"):
            pretrained.load_swin(backbone, self.pretrained)
        else:
            pretrained.load_dinov2(backbone, self.pretrained)

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Load the authors' checkpoint: of this very model if `whole`, else of the model that it starts from."""
        from darkbench_adapters.vis import importers

        if whole:
            importers.import_trained(module, file)
        else:
            importers.import_starting_weights(module, file)

    def outline(self, sample: VisSample) -> ClipOutline:
        """Return which instances are visible in which frames, their labels, and the size that the model sees."""
        return ClipOutline(sample.masks.any((2, 3)), sample.labels, padded_size(*sample.frames.shape[1:3]))

    def losses(
        self, module: Any, batch: Sequence[VisSample], progress: float, outlines: Sequence[ClipOutline] | None = None
    ) -> dict[str, Tensor]:
        """Return these clips' part of the loss of the batch that `outlines` describes.

        Without `outlines`, these clips are the whole batch, and the step ends with this call.
        """
        batch_outlines = outlines or [self.outline(sample) for sample in batch]
        # The model sees its padding, so clips of different sizes go through it one by one. The choice depends on the
        # whole batch, because synchronised batch norm needs the same number of passes in every process.
        same_size = len({outline.padded_size for outline in batch_outlines}) == 1
        groups = [batch] if same_size else [[sample] for sample in batch]
        group_losses = [module.losses(self._collate(module, group, batch_outlines), progress) for group in groups]
        if outlines is None:
            self.end_step(module, gather=lambda value: [value])
        first, *others = group_losses
        return {name: sum((losses[name] for losses in others), start=loss) for name, loss in first.items()}

    def end_step(self, module: Any, gather: Callable[[Any], list[Any]]) -> None:
        """Add the tracks that every process saw in this step to the class bank of DVIS++'s refiner."""
        if self.method == "dvis-offline":
            tracks_by_process = gather(module.bank.pending)
            module.bank.update(chain.from_iterable(tracks_by_process))

    def _collate(self, module: Module, samples: Sequence[VisSample], outlines: Sequence[ClipOutline]) -> Clips:
        """Return the samples as padded tensors on the module's device."""
        import torch

        from darkbench_reference.vis.inference import normalise
        from darkbench_reference.vis.matching import NONE, Targets
        from darkbench_reference.vis.minvis import Clips

        device = next(module.parameters()).device
        length = len(samples[0].frames)
        images = normalise([frame for sample in samples for frame in sample.frames], device)
        clean = normalise([frame for sample in samples for frame in sample.clean], device) if self.elvis else images
        slots = max(1, *(len(sample.labels) for sample in samples))
        labels = torch.full((len(samples), length, slots), NONE)
        masks = torch.zeros(len(samples), length, slots, *images.shape[2:], dtype=torch.bool)
        for index, sample in enumerate(samples):
            _, instances, height, width = sample.masks.shape
            labels[index, :, :instances] = torch.from_numpy(sample.labels)
            masks[index, :, :instances, :height, :width] = torch.from_numpy(sample.masks)
        targets = Targets(labels.flatten(0, 1).to(device), masks.flatten(0, 1).to(device))
        return Clips(images, clean, targets, length, outlines)

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        """Return the video's best `keep` tracks, with masks of `size` (height, width)."""
        from darkbench_reference.vis.inference import find_tracks

        return [Track(track.label, track.score, track.masks) for track in find_tracks(module, frames, size, keep)]
