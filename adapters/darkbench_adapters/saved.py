"""A trained model as a folder, which can be written, and used again as a method.

A transformers detector is saved as transformers saves it. Any other model is its weights with its adapter's settings.
Nothing in the folder is code.
"""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from darkbench_adapters.class_names import join_classes, share_a_class
from darkbench_adapters.detection.detectors import Hub, NodDetector, Restorer
from darkbench_adapters.enhancement.sdsd import NarrowSdsd, Sdsd
from darkbench_adapters.errors import InputError
from darkbench_adapters.fingerprints import files_digest
from darkbench_adapters.method import DETECTOR, ENHANCER, SAVED_SETTINGS, SEGMENTER, Method, RecipeOptions
from darkbench_adapters.protocols import Boxes, Clip, Frame, FramesFrom, Recipe, Track
from darkbench_adapters.vis.models import Mask2FormerVis
from darkbench_adapters.weights.storing import WEIGHTS, write_weights

if TYPE_CHECKING:
    from torch.nn import Module

FORMAT = 1
TRANSFORMERS = "transformers"
_MOST_SETTINGS_BYTES = 1 << 24
_ROLES: dict[Any, str] = {
    Mask2FormerVis: SEGMENTER,
    NodDetector: DETECTOR,
    Sdsd: ENHANCER,
    NarrowSdsd: ENHANCER,
    Restorer: ENHANCER,
}
_ADAPTERS = {adapter.kind: adapter for adapter in _ROLES}


class SavedSettings(Struct, frozen=True):
    """What a saved folder says of its model."""

    format: int
    adapter: str  # an adapter's kind, or "transformers"
    settings: dict[str, Any]  # the adapter's fields
    classes: tuple[str, ...]  # in the order of its labels
    short_side: Annotated[int, Meta(ge=1, le=1 << 14)] | None  # that frames are resized to; None leaves them


def can_be_saved(adapter: object) -> bool:
    """Return whether a folder can hold all that this model is. A plug-in's code cannot go into one."""
    return type(adapter) in _ROLES


def is_transformers_model(adapter: object) -> bool:
    """Return whether this model is saved as transformers saves it."""
    return isinstance(adapter, NodDetector) and isinstance(adapter.detector, Hub) and adapter.unet is None


def save(adapter: Any, module: Any, classes: Sequence[str], short_side: int | None, folder: Path) -> None:
    """Write the model into an existing folder."""
    if is_transformers_model(adapter):
        module["detector"].save(folder, classes, short_side)
        described = SavedSettings(FORMAT, TRANSFORMERS, {}, tuple(classes), short_side)
    else:
        write_weights(module, folder)
        described = SavedSettings(FORMAT, adapter.kind, msgspec.to_builtins(adapter), tuple(classes), short_side)
    (folder / SAVED_SETTINGS).write_bytes(msgspec.json.format(msgspec.json.encode(described), indent=1) + b"\n")


class SavedModel(Struct, frozen=True, dict=True):
    """A model of ours with the weights of a folder, answering with the labels of the classes that were asked for."""

    kind: ClassVar[str] = "saved-model"
    version: ClassVar[int] = 1
    model: Any
    folder: str
    content: str  # the folder's hash
    class_count: int
    labels: tuple[int | None, ...]  # for each of the model's own; None for a class that was not asked for

    @property
    def window(self) -> int:
        """The number of frames that an enhancer reads for each frame."""
        return int(self.model.window)

    def build(self, classes: int) -> Module:
        """Return the module with the saved weights."""
        from darkbench_adapters.weights import checkpoints

        module: Module = self.model.build(self.class_count)
        file = Path(self.folder, WEIGHTS)
        checkpoints.load_strictly(module, checkpoints.read(file), file)
        return module

    def predict(self, module: Module, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        """Return a segmenter's best tracks, less those of other classes."""
        tracks: list[Track] = self.model.predict(module, frames, size, keep)
        return [track._replace(label=label) for track in tracks if (label := self.labels[track.label]) is not None]

    def detect(self, module: Module, frame: Frame) -> Boxes:
        """Return a detector's objects, less those of other classes."""
        found: Boxes = self.model.detect(module, frame)
        labels = np.array([-1 if label is None else label for label in self.labels])[found.labels]
        is_kept = labels >= 0
        return Boxes(found.boxes[is_kept], found.scores[is_kept], labels[is_kept])

    def enhance(self, module: Module, frames: Clip) -> Frame:
        """Return an enhancer's centre frame."""
        frame: Frame = self.model.enhance(module, frames)
        return frame


def read_settings(folder: Path) -> tuple[SavedSettings, Any]:
    """Return a folder's settings, and its adapter unless it is a transformers model."""
    file = folder / SAVED_SETTINGS
    if file.stat().st_size > _MOST_SETTINGS_BYTES:
        raise InputError(f"{file}: it is over the limit of {_MOST_SETTINGS_BYTES:,} bytes.")
    try:
        document = json.loads(file.read_bytes())
        if isinstance(document, dict) and isinstance(document.get("format"), int) and document["format"] > FORMAT:
            raise InputError(f"its format {document['format']} is from a newer darkbench")
        described = msgspec.convert(document, SavedSettings)
        if described.adapter == TRANSFORMERS:
            return described, None
        if described.adapter not in _ADAPTERS:
            raise InputError(f"the adapter {described.adapter!r} is unknown")
        return described, msgspec.convert(described.settings, _ADAPTERS[described.adapter])
    except (ValueError, RecursionError) as error:  # which InputError and msgspec's errors are too
        raise InputError(f"{file}: not the settings of a saved model: {error}.") from None


def _recipe(folder: Path, described: SavedSettings, adapter: Any, options: RecipeOptions) -> Recipe[Any]:
    wanted = options.class_names() or described.classes
    own = described.classes
    if own and not share_a_class(own, wanted):
        raise InputError(
            f"{folder}: its classes are {', '.join(described.classes)}, and none is among {', '.join(wanted)}."
        )
    content = files_digest([folder])
    model: Any = NodDetector(Hub(str(folder), content), wanted, as_it_comes=True)
    if adapter is not None:
        labels = tuple(join_classes(own, wanted))
        model = SavedModel(adapter, str(folder), content, len(own), labels)
    return Recipe(ready=model, test_side=described.short_side)


def saved_method(name: str, folder: Path) -> Method:
    """Return the method for a saved folder, or raise InputError if its settings are damaged."""
    described, adapter = read_settings(folder)
    role = DETECTOR if adapter is None else _ROLES[type(adapter)]
    make = partial(_recipe, folder, described, adapter)
    return Method(name, role, "a saved model", make, learns=False, saved_classes=described.classes)
