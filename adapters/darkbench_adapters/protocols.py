"""What the harness asks of a method, and the types that cross between them.

Adapters are frozen records. Their fields, with `version`, are all that can change a result, so the
harness hashes them into cache keys. Importing an adapter does not import PyTorch; using it may.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from darkbench_adapters.phases import Phase

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Frame = NDArray[np.uint8]  # (height, width, 3), RGB as stored, 0 to 255
Clip = NDArray[np.uint8]  # (frames, height, width, 3)
Profile = dict[str, Any]  # all that a synthesizer needs besides a seed, as JSON values
Bank = Mapping[str, Sequence[Profile]]  # estimates from real footage, by source video
FramesFrom = Callable[[int], Iterator[Frame]]  # a video, from a given frame on


class VisSample(NamedTuple):
    """A training clip with its instances."""

    frames: Clip
    clean: Clip  # the same frames before darkening
    masks: NDArray[np.bool_]  # (frames, instances, height, width); each instance shows in some frame
    labels: NDArray[np.int64]  # (instances,), from 0


class Track(NamedTuple):
    """One predicted instance through a video."""

    label: int
    score: float
    masks: Sequence[str | None]  # COCO's compressed run lengths, one a frame


class EnhanceSample(NamedTuple):
    """A training pair for an enhancer."""

    frames: Clip  # a window of dark frames, or one frame that stands for all of them
    truth: Frame  # the bright centre frame


class MeteredSample(NamedTuple):
    """A training pair for an enhancer whose `meters_frames` is true, which must know how dark the whole frame is."""

    frames: Clip
    truth: Frame
    level: float  # the mean of the dark frame that these were cropped from, from 0 to 255


class BoxSample(NamedTuple):
    """A training image with its boxes."""

    image: Frame
    boxes: NDArray[np.float32]  # (objects, 4): left, top, right and bottom, in pixels
    labels: NDArray[np.int64]  # (objects,), from 0


class Boxes(NamedTuple):
    """The detections in one image."""

    boxes: NDArray[np.float32]  # as in a BoxSample
    scores: NDArray[np.float32]
    labels: NDArray[np.int64]


class Predictor(Protocol):
    """Any model: it builds a PyTorch module, which its other methods are handed."""

    @property
    def kind(self) -> str:
        """A short name for this kind of adapter, which stands in cache keys."""

    @property
    def version(self) -> int:
        """A number to raise whenever the same fields would give another result."""

    def build(self, classes: int) -> Module:
        """Return the module, before any training here. Models that do not classify ignore `classes`."""


class Learner[Sample](Predictor, Protocol):
    """What the one training loop needs."""

    @property
    def pretrained(self) -> str | None:
        """The Hugging Face repository that `initialise` reads, if any."""

    def initialise(self, module: Module) -> None:
        """Give a new module its starting weights."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Load the authors' checkpoint: of this very model if `whole`, else of the one it starts from."""

    def losses(self, module: Module, batch: Sequence[Sample], progress: float) -> dict[str, Tensor]:
        """Return the weighted terms of the loss. `progress` runs from 0 to 1 over the phase.

        Each term must be a mean over the samples, unless the learner is a `SplitLearner`: the loop splits a batch
        over processes and micro-batches, and averages what the parts return.
        """


@runtime_checkable
class SplitLearner[Sample, Outline](Protocol):
    """A learner whose loss on some samples depends on the rest of the batch, as through its number of objects."""

    def outline(self, sample: Sample) -> Outline:
        """Return the little that other parts of the batch must know of this sample. It is sent to every process."""

    def losses(
        self, module: Module, batch: Sequence[Sample], progress: float, outlines: Sequence[Outline] | None = None
    ) -> dict[str, Tensor]:
        """Return these samples' part of the loss of the whole batch that `outlines` describes. The parts add up.

        Without `outlines`, these samples are the whole batch.
        """


@runtime_checkable
class Remembering(Protocol):
    """A learner whose module carries something besides its weights from one step to the next."""

    def end_step(self, module: Module, gather: Callable[[Any], list[Any]]) -> None:
        """Update that memory, alike in every process. `gather` returns every process's value, in sample order."""


class Segmenter(Predictor, Protocol):
    """A model for video instance segmentation."""

    def predict(self, module: Module, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        """Return at most `keep` tracks, with masks of `size` (height, width)."""


class VisModel(Segmenter, Learner[VisSample], Protocol):
    """A segmenter that the harness trains."""


class Detector(Predictor, Protocol):
    """A model for object detection."""

    def detect(self, module: Module, frame: Frame) -> Boxes:
        """Return the objects in one image."""


class DetectionModel(Detector, Learner[BoxSample], Protocol):
    """A detector that the harness trains."""

    def augment(self, sample: BoxSample, rng: np.random.Generator) -> BoxSample:
        """Apply the model's augmentation, after the geometry and the darkening that all rows share."""


class Enhancer(Learner[EnhanceSample], Protocol):
    """A model for low-light enhancement."""

    @property
    def window(self) -> int:
        """The number of frames that it reads for each frame that it enhances."""

    def enhance(self, module: Module, frames: Clip) -> Frame:
        """Return the enhanced centre frame of a window."""


class Estimator(Learner[Any], Protocol):
    """Learns a synthesizer's parameters from its own synthetic samples, then reads them from real footage."""

    @property
    def parameters(self) -> Sequence[str]:
        """The names of the parameters that it estimates."""

    def sample(self, clean: Clip, rng: np.random.Generator) -> Any:
        """Return a training sample: the clean crop, darkened at random, with the parameters that were used."""

    def estimate(self, module: Module, dark: Clip) -> Profile:
        """Return the profile that it reads from a dark clip."""

    def trial(self, module: Module, clean: Clip, rng: np.random.Generator) -> NDArray[np.float64]:
        """Darken a clip at random and estimate from it. Return the true and the estimated labels, (2, parameters)."""


class Synthesizer(Protocol):
    """A way to darken clean footage."""

    @property
    def kind(self) -> str:
        """A short name for this kind of adapter, which stands in cache keys."""

    @property
    def version(self) -> int:
        """A number to raise whenever the same fields would give other pixels."""

    @property
    def estimator(self) -> str | None:
        """The registry's name of the estimator that fills this synthesizer's bank, if it has one."""

    @property
    def measures(self) -> bool:
        """Whether it fills its bank by itself, as a `Measuring`."""

    @property
    def whole_clips(self) -> bool:
        """Whether `darken` must get each clip in one call."""

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return a profile for one clip. Lengths in pixels are multiplied by `shrink`."""

    def check(self, profile: Profile, frames: int) -> None:
        """Raise InputError unless the profile can darken a clip of this length."""

    def darken(self, clip: Clip, profile: Profile, seed: int, first: int = 0) -> Clip:
        """Darken frames `first` onward of a clip, the same however the clip is cut into calls."""


class Measuring(Synthesizer, Protocol):
    """A synthesizer that measures dark footage directly, with no estimator."""

    def measure(self, windows: Sequence[Clip]) -> Profile:
        """Return the measurements of one source of dark footage. Each window is a few frames that follow each other."""

    def adapt(self, measured: Bank, clean: Iterable[Sequence[Frame]]) -> Bank:
        """Return the bank to draw from, for clean footage of which these are a few frames a scene."""


class Step[Model](Struct, frozen=True):
    """One phase of a training, with the model that it trains."""

    model: Model
    phase: Phase


class Recipe[Model](Struct, frozen=True):
    """How to get a model: training phases in order, each starting from the weights of the one before."""

    steps: tuple[Step[Model], ...] = ()
    checkpoint: str | None = None  # the name of the authors' file that the first phase starts from
    test_side: int | None = None  # the short side of test frames, where it is not the scale's
    ready: Model | None = None  # a model that needs no training, in place of steps

    @property
    def model(self) -> Model:
        """The model that results."""
        return self.steps[-1].model if self.ready is None else self.ready
