"""A user's function or class behind the protocols. All that it returns is checked."""

import inspect
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from msgspec import Struct

from darkbench_adapters import masks
from darkbench_adapters.errors import InputError, PluginError
from darkbench_adapters.plugins.loading import Source, blamed
from darkbench_adapters.protocols import Bank, Boxes, BoxSample, Clip, Frame, FramesFrom, Profile, Track

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


def _array(value: Any) -> np.ndarray:
    """Convert an array, a tensor or nested lists of them. NumPy has no bfloat16, and float32 holds it exactly."""
    if isinstance(value, list | tuple):
        return np.asarray([_array(item) for item in value])
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()
    return np.asarray(value)


def _pixels(target: str, value: Any, shape: tuple[int, ...]) -> Clip:
    found = _array(value)
    if found.dtype != np.uint8 or found.shape != shape:
        given = "None" if value is None else f"{found.dtype} of shape {found.shape}"
        raise PluginError(f"{target}: it must return uint8 of shape {shape}, not {given}.")
    return found


@cache
def _synthesizer(source: Source) -> Any:
    plugin = source.load()
    with blamed(source.target):
        return plugin() if isinstance(plugin, type) else plugin


class PluginSynthesizer(Struct, frozen=True):
    """A function f(clip, rng), or a class with `darken` and whichever other methods of a synthesizer it needs."""

    kind: ClassVar[str] = "plugin-synthesizer"
    version: ClassVar[int] = 1
    estimator: ClassVar[str | None] = None
    source: Source

    def _call(self, method: str, otherwise: Any, *arguments: Any) -> Any:
        plugin = _synthesizer(self.source)
        with blamed(self.source.target):
            return getattr(plugin, method)(*arguments) if hasattr(plugin, method) else otherwise

    @property
    def measures(self) -> bool:
        return hasattr(_synthesizer(self.source), "measure")

    @property
    def whole_clips(self) -> bool:
        """A function draws its parameters and its noise from one generator, so a clip cannot be cut for it."""
        return not hasattr(_synthesizer(self.source), "darken")

    def measure(self, windows: Sequence[Clip]) -> Profile:
        return dict(self._call("measure", {}, [window.copy() for window in windows]))

    def adapt(self, measured: Bank, clean: Iterable[Sequence[Frame]]) -> Bank:
        return dict(self._call("adapt", measured, measured, clean))

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        return dict(self._call("draw", {}, rng, bank, frames, shrink))

    def check(self, profile: Profile, frames: int) -> None:
        self._call("check", None, profile, frames)

    def darken(self, clip: Clip, profile: Profile, seed: int, first: int = 0) -> Clip:
        return _pixels(self.source.target, self.unguarded(clip.copy(), profile, seed, first), clip.shape)

    def unguarded(self, clip: Clip, profile: Profile, seed: int, first: int = 0) -> Any:
        if self.whole_clips:
            return self._call("__call__", None, clip, np.random.default_rng(seed))
        return self._call("darken", None, clip, profile, seed, first)


class PluginModel(Struct, frozen=True):
    """A class with `segment`, `detect` or `enhance`. One that is a PyTorch module with `losses` can be trained."""

    kind: ClassVar[str] = "plugin-model"
    version: ClassVar[int] = 1
    pretrained: ClassVar[str | None] = None
    source: Source
    names: tuple[str, ...] = ()  # of the classes

    @property
    def as_written(self) -> bool:
        return not getattr(self.source.load(), "mixed_precision", False)

    @property
    def window(self) -> int:
        return int(getattr(self.source.load(), "window", 1))

    def build(self, classes: int) -> Module:
        from torch import nn

        kind = self.source.load()
        with blamed(self.source.target):
            parameters = inspect.signature(kind).parameters.values()
            wants_names = any(
                own.name == "classes" or (own.default is own.empty and own.kind <= 1) for own in parameters
            )
            model = kind(list(self.names)) if wants_names else kind()
        if isinstance(model, nn.Module):
            return model
        if hasattr(model, "losses"):
            raise PluginError(f"{self.source.target}: a model with `losses` must be a torch.nn.Module.")
        holder = nn.Module()
        vars(holder)["plugin"] = model
        return holder

    def initialise(self, module: Module) -> None:
        """Its constructor has done that."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        raise InputError(f"{file}: a plug-in loads its own weights.")

    def call(self, module: Module, method: str, given: Any) -> Any:
        with blamed(self.source.target):
            return getattr(vars(module).get("plugin", module), method)(given)

    def augment(self, sample: BoxSample, rng: np.random.Generator) -> BoxSample:
        return sample

    def losses(self, module: Module, batch: Sequence[Any], progress: float) -> dict[str, Tensor]:
        # Samples may be views of frames that later steps read again.
        found = self.call(module, "losses", [type(sample)(*map(np.array, sample)) for sample in batch])
        terms = found if isinstance(found, dict) else {"loss": found}
        if not all(getattr(term, "ndim", None) == 0 and hasattr(term, "requires_grad") for term in terms.values()):
            raise PluginError(f"{self.source.target}: `losses` must return a scalar tensor, or a dictionary of them.")
        return terms

    def _label(self, label: Any) -> int:
        if not isinstance(label, str):
            label = _array(label).item()
        if label not in (self.names if isinstance(label, str) else range(len(self.names))):
            raise PluginError(f"{self.source.target}: {label!r} is no class. Give one of {self.names}, or its place.")
        return self.names.index(label) if isinstance(label, str) else int(label)

    def predict(self, module: Module, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        clip = np.stack(list(frames(0)))
        with blamed(f"{self.source.target}, which must return (label, score, masks) for each track"):
            found = [(self._label(a), float(b), _array(c)) for a, b, c in self.call(module, "segment", clip)]
        for _, score, shapes in found:
            if shapes.dtype != bool or shapes.shape != clip.shape[:3] or not np.isfinite(score):
                raise PluginError(
                    f"{self.source.target}: a track needs a finite score and bool masks of shape {clip.shape[:3]}, "
                    f"not {score} and {shapes.dtype} of shape {shapes.shape}."
                )
        best = sorted(found, key=lambda track: -track[1])[:keep]
        return [Track(label, score, [masks.counts(own, size) for own in shapes]) for label, score, shapes in best]

    def detect(self, module: Module, frame: Frame) -> Boxes:
        with blamed(f"{self.source.target}, which must return boxes, scores and labels"):
            boxes, scores, labels = self.call(module, "detect", frame.copy())
            boxes, scores = _array(boxes).astype(np.float32).reshape(-1, 4), _array(scores).astype(np.float32)
            labels = np.array([self._label(label) for label in labels], np.int64)
        sound = np.isfinite(boxes).all() and np.isfinite(scores).all() and (boxes[:, 2:] >= boxes[:, :2]).all()
        if not (sound and scores.shape == labels.shape == (len(boxes),)):
            raise PluginError(
                f"{self.source.target}: each box is a finite left, top, right and bottom, with one score and one label."
            )
        return Boxes(boxes, scores, labels)

    def enhance(self, module: Module, frames: Clip) -> Frame:
        window = np.repeat(frames, self.window // len(frames), axis=0)  # a still stands for its whole window
        found = self.call(module, "enhance", window)
        whole = np.shape(found) == window.shape
        return _pixels(self.source.target, found[len(window) // 2] if whole else found, frames.shape[1:])
