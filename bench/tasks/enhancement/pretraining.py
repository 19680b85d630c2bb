"""The pre-training of NOD's U-Net, which restores corrupted patches of any bright images."""

from collections.abc import Sequence
from functools import partial

from bench.data.box_sets import embedded
from bench.data.photos import Photo, Photos
from bench.runtime.seeds import rng_for
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.training import sampling
from bench.training.models import Feed, TrainedModel, trained
from darkbench_adapters import registry
from darkbench_adapters.detection.detectors import Restorer
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import EnhanceSample

UNET = "unet"


def patch_sample(adapter: Restorer, photos: Sequence[Photo], phase: Phase, seed: int, index: int) -> EnhanceSample:
    """Return the U-Net's training sample of that number: a corrupted patch of a photo, and the patch itself."""
    rng = rng_for(seed, "clip", index)
    photo = sampling.item_for_sample(photos, seed, index)
    (patch,) = sampling.read_crop(photo.footage(), [0], phase.crop, (rng.random(), rng.random()))
    return adapter.sample(patch, rng)


def pretrained_unet(run: Run, bright: Stage[Photos] | None) -> TrainedModel[Restorer]:
    """Return the U-Net, pre-trained on these bright images or else on the embedded ones."""
    images = bright or embedded(run).bright
    assert images is not None

    def feed(adapter: Restorer, phase: Phase) -> Feed:
        return Feed(
            images.label, {}, [images], lambda seed: partial(patch_sample, adapter, images.value.photos, phase, seed)
        )

    return trained(run.for_shared_training(), UNET, registry.recipe(UNET, run.scale.models), feed)
