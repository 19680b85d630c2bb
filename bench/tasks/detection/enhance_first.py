"""Enhance, then detect: the usual rival to training in the dark."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct

from bench.data.box_sets import BoxData, box_data
from bench.media.images import resize, with_short_side
from bench.runtime import methods
from bench.scoring.coco_json import Category
from bench.stages.run import Run
from bench.tasks.detection import models
from bench.tasks.enhancement.models import enhancer_before, named_enhancer
from bench.tasks.task import FootageJob
from bench.training.models import TrainedModel
from darkbench_adapters.method import DETECTOR
from darkbench_adapters.protocols import Boxes, Detector, Enhancer, Frame

if TYPE_CHECKING:
    from torch.nn import Module


class EnhanceThenDetect(Struct, frozen=True):
    """A detector behind an enhancer. It takes images at full size, and resizes them only once they are enhanced."""

    kind: ClassVar[str] = "enhance-then-detect"
    version: ClassVar[int] = 1
    enhancer: Enhancer
    detector: Detector
    side: int | None  # the short side at which the detector sees images
    antialias: bool

    def _third_parties(self) -> list[object]:
        return [part for part in (self.enhancer, self.detector) if getattr(part, "is_third_party", False)]

    @property
    def is_third_party(self) -> bool:
        """Return whether either part must run in float32 and in its original memory layout."""
        return bool(self._third_parties())

    @property
    def allows_mixed_precision(self) -> bool:
        """Return whether such parts may run in mixed precision all the same."""
        return all(getattr(part, "allows_mixed_precision", False) for part in self._third_parties())

    def build(self, classes: int) -> Module:
        """Return a ModuleDict of the `detector` and the `enhancer`."""
        from torch import nn

        return nn.ModuleDict({"detector": self.detector.build(classes), "enhancer": self.enhancer.build(0)})

    def detect(self, module: Any, frame: Frame) -> Boxes:
        """Return the detector's objects in the enhanced image, in the pixels of the given one."""
        enhanced = self.enhancer.enhance(module["enhancer"], frame[None])
        if self.side:
            enhanced = resize(enhanced, with_short_side(frame.shape[:2], self.side), antialias=self.antialias)
        found = self.detector.detect(module["detector"], enhanced)
        y_scale, x_scale = np.divide(frame.shape[:2], enhanced.shape[:2])
        return found._replace(boxes=(found.boxes * [x_scale, y_scale, x_scale, y_scale]).astype(np.float32))


def enhance_then_detect(
    run: Run, enhancer_name: str, detector: TrainedModel[Any], synthesizer: str = "ours"
) -> TrainedModel[EnhanceThenDetect]:
    """Return the detector, with no further training, behind an enhancer. `synthesizer` trains SDSD-Net."""
    enhancer = enhancer_before(detector, named_enhancer(run, enhancer_name, synthesizer))
    antialias = not detector.has_authors_weights  # as the detector alone is run
    return TrainedModel(
        name=f"{enhancer_name}{methods.THEN}{detector.name}",
        adapter=EnhanceThenDetect(enhancer.adapter, detector.adapter, detector.test_side, antialias),
        class_count=detector.class_count,
        parts={"enhancer": enhancer, "detector": detector},
    )


def daylight_detector(run: Run, data: BoxData, name: str) -> TrainedModel[Any] | None:
    """Return a detector that has learnt nothing of the dark: as published, or else trained on the bright images.

    Return None if it must be trained and there are no such images.
    """
    if published := models.off_the_shelf(run, name, data.names):
        # At the size of the adapted detector, so that the size explains no difference between them.
        return replace(published, test_side=models.recipe_for(run, name, data.names).test_side)
    if not methods.model(name, run.scale, DETECTOR).learns:
        return models.fine_tuned_detector(run, data, name)
    return models.clean_trained_detector(replace(run, overrides={**run.overrides, "detector": name}), data)


def for_footage(run: Run, job: FootageJob) -> tuple[TrainedModel[Any], list[Category]]:
    """Return the detector that `bench predict` puts behind an enhancer, and its classes."""
    method = methods.find(job.name, run.scale)
    if method is not None and method.learns and method.published is None:
        data = box_data(run)[0]
        if detector := daylight_detector(run, data, job.name):
            return detector, data.test.value.categories
    return models.for_footage(run, job)
