"""The declaration of a task: all that differs between segmenting, detecting and enhancing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bench.media.footage import Footage
from bench.media.frame_store import FrameStore
from bench.runtime.seeds import rng_for
from bench.scoring.coco_json import Category
from bench.scoring.estimates import Scores
from bench.stages.cache import Stage
from bench.stages.run import Run
from bench.synthesis.darkening import Darkening
from bench.tasks.results import save_entries
from bench.training import sampling
from bench.training.models import TrainedModel
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Clip, VisSample

if TYPE_CHECKING:
    from torch.nn import Module


class Draw(NamedTuple):
    """The chance in one training sample. It follows from the seed and the index alone, so all rows share it."""

    adapter: Any
    phase: Phase
    seed: int
    number: int  # of the sample, counted over the whole phase
    darkening: Darkening | None
    stills: Any = None  # further data, for a phase with a `stills_share`
    store: FrameStore | None = None  # for a task that `crops_frames`

    def rng(self, purpose: str = "clip") -> np.random.Generator:
        """Return a new generator for one purpose, so that its draws cannot shift those of another."""
        return rng_for(self.seed, purpose, self.number)

    def pick[Unit](self, units: Sequence[Unit]) -> Unit:
        """Return the unit whose turn it is. Each comes once an epoch."""
        return sampling.item_for_sample(units, self.seed, self.number)

    def darken(self, clip: Clip) -> Clip:
        """Return the clip darkened by the row's synthesizer, or as it is if the phase has none."""
        return clip if self.darkening is None else self.darkening.apply(clip, self.rng("dark"))


class Inference(NamedTuple):
    """How a model is run on a test set."""

    side: int | None = None  # the short side at which it sees frames; None leaves them as they are
    keep: int | None = None  # the most results for one unit, if not the task's usual number
    darkening: Darkening | None = None  # of the test data as it is read, where the task offers that
    as_authors: bool = False  # frames are resized as a given checkpoint's authors did


class Scoring(NamedTuple):
    """What is asked of a scorer."""

    metrics: Sequence[str]
    variant: str | None  # of the protocol, such as Table S3's histogram matching
    device: str | None


class Exchange[Data](NamedTuple):
    """The files of a model that runs elsewhere."""

    export: Callable[[Data, Inference, Path], None]  # writes the test input without labels, for `bench data export`
    command_input: Callable[[Data, Inference, Path], None]  # the same for a command
    command_output: str  # the name of what a command writes into its output folder
    read: Callable[[Path, Data, Inference, bool], Iterable[Any]]  # each unit's output; the flag marks a command's


class FootageJob(NamedTuple):
    """What `bench predict` was asked for."""

    name: str
    footage: Footage
    output: Path
    synthesizer: str
    keep: int | None
    least_score: float
    classes: tuple[str, ...]

    @property
    def categories(self) -> list[Category]:
        """The classes that the user named, numbered from 1."""
        return [Category(number, name) for number, name in enumerate(self.classes, start=1)]


class OnFootage[Data](NamedTuple):
    """How `bench predict` runs a model on a user's footage."""

    check: Callable[[Run, FootageJob], None]  # refuses bad footage or a bad output name, before any training
    model: Callable[[Run, FootageJob], tuple[TrainedModel[Any], list[Category]]]  # with the classes that it finds
    unlabelled: Callable[[Footage, list[Category]], Data]  # the footage as a test set
    draw: Callable[[FootageJob, Data, Iterable[Any], Path], dict[str, Any]]  # writes the outputs; returns a summary


class Trial(NamedTuple):
    """How `bench adapter check` tries a model on a small clip."""

    answer: Callable[[Any, Module, Clip], Any]  # its answer as plain values; raises AssertionError if malformed
    hook_input: Callable[[Any, Clip], Any]  # what a plug-in's own method is handed
    batch: Callable[[Any, Callable[..., VisSample]], list[Any]]  # training samples, from a maker of labelled clips


class Adapting[Data](NamedTuple):
    """How `bench adapt` reads the user's folders, and what it reports."""

    read_bright: Callable[[Path], tuple[Data, Data | None]]  # the training part, and any part to test on by day
    read_test: Callable[[Path], Data]
    metrics: Sequence[str]
    darkened_share: float = 0.75  # of the training samples; the rest keep the model good by day
    # What a model is compared with: itself as published, with these classes; or else a rival made from bright footage.
    published: Callable[[Run, str, tuple[str, ...]], TrainedModel[Any] | None] | None = None
    plain_rival: Callable[[Run, Stage[list[Footage]]], TrainedModel[Any]] | None = None


def _no_classes(data: object) -> tuple[str, ...]:
    return ()


def _as_they_are(data: object, units: Sequence[Any], inference: Inference) -> Iterable[Any]:
    return units


@dataclass(frozen=True, kw_only=True)
class Task[Data]:
    """A kind of problem. `Data` is one split of a data set, and a unit is one video, image or pair of it."""

    name: str
    version: int  # raise it whenever the same model and data would give other predictions or scores
    role: str  # of the methods that solve it
    metrics: Callable[[], Sequence[str]]
    sample: Callable[[Data, Draw], Any]  # one training sample
    units: Callable[[Data], Sequence[Any]]
    predict: Callable[[Any, Module, Data, Any, Inference], Any]  # an adapter's output for one loaded unit
    score: Callable[[Data, Path, Scoring], Scores]  # of the results in a folder
    class_names: Callable[[Data], tuple[str, ...]] = _no_classes
    load: Callable[[Data, Sequence[Any], Inference], Iterable[Any]] = _as_they_are  # may read units ahead
    save: Callable[[Iterable[tuple[int, Any]], Path], None] = save_entries  # this process's outputs, by unit
    usual_side: Callable[[Run], int] | None = None  # for models whose recipe names no test size
    usual_method: Callable[[Run], str] | None = None  # whose schedule a trained plug-in gets
    crops_frames: bool = False  # its samples are small crops of large frames, which are best decoded only once
    score_one_frame: Callable[[Data, Scoring], object] | None = None  # so that a plan can time a metric's network
    exchange: Exchange[Data] | None = None
    on_footage: OnFootage[Data] | None = None
    trial: Trial | None = None
    adapting: Adapting[Data] | None = None
