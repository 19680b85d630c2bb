"""An extension that adds all five kinds of declaration: a task, a method, a data set, a metric and an experiment.

The data set `stills` is a folder of images as train/CLASS/*.png and test/CLASS/*.png, where the test images are dark.

    BENCH_EXTENSIONS=examples/classification.py bench run classify --data DIR --scale smoke
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor, nn

from bench import data, scoring, synthesis, tasks
from bench.data import locations
from bench.data.catalogue import DataSet, Layout
from bench.data.types import Scene, Splits
from bench.experiments.experiment import Experiment
from bench.experiments.table import Row, Table, scored
from bench.media.footage import Footage
from bench.runtime import methods
from bench.scoring.metrics import PERCENT, Metric
from bench.stages.run import Run
from darkbench_adapters.method import Method, RecipeOptions
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Frame, Recipe, Step


class Stills(NamedTuple):
    """One split of the data set."""

    images: list[Footage]
    labels: list[int]
    names: tuple[str, ...]  # of the classes

    def scenes(self) -> list[Scene]:
        """Return the pictures, which are checked and fingerprinted."""
        return [Scene([image]) for image in self.images]

    def truth_json(self) -> bytes:
        """Return the labels, which are fingerprinted too."""
        return json.dumps([self.labels, self.names]).encode()


def read_stills(root: Path) -> Splits[Stills]:
    """Return the training and test images of a folder."""
    names = tuple(sorted(folder.name for folder in (root / "train").iterdir()))

    def read(part: str) -> Stills:
        files = sorted((root / part).glob("*/*.png"))
        images = [Footage(f"{file.parent.name}/{file.stem}", (file,)) for file in files]
        return Stills(images, [names.index(file.parent.name) for file in files], names)

    return Splits(read("train"), read("test"))


def sample(stills: Stills, draw: tasks.Draw) -> tuple[Frame, int]:
    """Return one training image, darkened by the row's synthesizer, and its label."""
    index = draw.pick(range(len(stills.images)))
    return draw.darken(next(stills.images[index].frames())[None])[0], stills.labels[index]


def predict(adapter: ColourModel, module: nn.Module, stills: Stills, image: Footage, _: tasks.Inference) -> list[int]:
    """Return one image's entries in results.json."""
    return [int(adapter.logits(module, [next(image.frames())]).argmax())]


def score(stills: Stills, folder: Path, _: tasks.Scoring) -> scoring.Scores:
    """Return the accuracy, with its interval."""
    answers = json.loads((folder / tasks.RESULTS).read_text())
    return {"accuracy": scoring.mean_of(100.0 * np.equal(answers, stills.labels), bounds=PERCENT)}


CLASSIFICATION = tasks.Task[Stills](
    name="classification",
    version=1,
    role="classifier",
    metrics=lambda: ["accuracy"],
    class_names=lambda stills: stills.names,
    sample=sample,
    units=lambda stills: stills.images,
    predict=predict,
    score=score,
)


class ColourModel(Struct, frozen=True):
    """The adapter of a linear classifier of an image's hue."""

    kind: ClassVar = "colour"
    version: ClassVar = 1
    pretrained: ClassVar = None

    def build(self, classes: int) -> nn.Module:
        """Return the network."""
        return nn.Linear(3, classes)

    def initialise(self, module: nn.Module) -> None:
        """Keep PyTorch's random weights."""

    def logits(self, module: nn.Module, images: Sequence[Frame]) -> Tensor:
        """Return each image's score for each class."""
        colours = torch.tensor(np.array([image.mean((0, 1)) for image in images]), dtype=torch.float32)
        return module(nn.functional.normalize(colours).to(module.weight.device))

    def losses(self, module: nn.Module, batch: Sequence[tuple[Frame, int]], progress: float) -> dict[str, Tensor]:
        """Return the terms of the loss."""
        images, labels = zip(*batch, strict=True)
        logits = self.logits(module, images)
        return {"class": nn.functional.cross_entropy(logits, torch.tensor(labels, device=logits.device))}


def colour_recipe(options: RecipeOptions) -> Recipe[ColourModel]:
    """Return the training, which is the same at every scale."""
    return Recipe((Step(ColourModel(), Phase("finetune", steps=40, batch=4, rate=0.1)),))


def classify(run: Run) -> list[Table]:
    """Return one table, with a row for each synthesizer and a control that never sees the dark."""
    (data_set,) = locations.sets_with_role(run, "classification")
    train, test = locations.load(run, data_set)
    method = methods.model("colour", run.scale)
    recipe = tasks.recipe_of(run, CLASSIFICATION, method)
    images = run.cache.view("footage", train.label, {}, [train], lambda: train.value.images)
    rows = []
    for name in run.synthesizers(["lv", "cui"]):
        darkening = synthesis.darkening.darkening(run, name, data.pooled_dark(run), images, None)
        model = tasks.train(run, CLASSIFICATION, method.name, recipe, train, darkening)
        rows.append(Row(name, scored(run, CLASSIFICATION, model, test, ["accuracy"])))
    model = tasks.train(run, CLASSIFICATION, method.name, recipe, train)
    rows.append(Row("clean", scored(run, CLASSIFICATION, model, test, ["accuracy"]), "control"))

    def coverage() -> data.Coverage:
        return data.Coverage(data_set.name, "images", len(test.value.images), len(test.value.images))

    about = "A linear classifier of hue, trained with each synthesizer and tested on dark images."
    return [Table(data_set.name, about, ["accuracy"], rows, [train, test], [coverage])]


DECLARATIONS = [
    CLASSIFICATION,
    Method("colour", CLASSIFICATION.role, "a linear classifier of hue", colour_recipe),
    DataSet("stills", Layout("stills", read_stills), {"classification"}, holds="images in a folder for each class"),
    Metric("accuracy", 1, "the share of images whose class is right", unit="%", bounds=PERCENT, decimals=1),
    Experiment(
        name="classify",
        topic="Classification",
        title="Synthesizers, judged by a classifier",
        question="Which synthesizer best prepares a classifier for dark images?",
        tables=classify,
    ),
]
