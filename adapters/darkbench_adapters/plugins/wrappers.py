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
from darkbench_adapters.plugins.loading import Source, plugin_errors
from darkbench_adapters.protocols import Bank, Boxes, BoxSample, Clip, Frame, FramesFrom, Profile, Track

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module


def _to_array(value: Any) -> np.ndarray:
    """Convert an array, a tensor or nested lists of them to one NumPy array."""
    if isinstance(value, list | tuple):
        return np.asarray([_to_array(item) for item in value])
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has no bfloat16, and float32 holds it exactly
    return np.asarray(value)


def _checked_pixels(target: str, value: Any, shape: tuple[int, ...]) -> Clip:
    """Return what a plug-in gave as an array. Raise PluginError unless it is uint8 of this shape."""
    pixels = _to_array(value)
    if pixels.dtype != np.uint8 or pixels.shape != shape:
        actual = "None" if value is None else f"{pixels.dtype} of shape {pixels.shape}"
        raise PluginError(f"{target}: it must return uint8 of shape {shape}, not {actual}.")
    return pixels


@cache
def _synthesizer(source: Source) -> Any:
    """Return the user's function, or this process's one instance of their class."""
    plugin = source.load()
    with plugin_errors(source.target):
        return plugin() if isinstance(plugin, type) else plugin


def _takes_class_names(model_class: type) -> bool:
    """Return whether the constructor has a parameter `classes`, or any required positional one."""
    for parameter in inspect.signature(model_class).parameters.values():
        is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if parameter.name == "classes" or (is_positional and parameter.default is parameter.empty):
            return True
    return False


def _is_scalar_tensor(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0 and hasattr(value, "requires_grad")


class PluginSynthesizer(Struct, frozen=True):
    """A function f(clip, rng), or a class with `darken` and whichever other methods of a synthesizer it needs."""

    kind: ClassVar[str] = "plugin-synthesizer"
    version: ClassVar[int] = 1
    estimator: ClassVar[str | None] = None
    source: Source

    def _call(self, method: str, *arguments: Any, default: Any = None) -> Any:
        """Return the result of the plug-in's method, or `default` if it has no such method."""
        plugin = _synthesizer(self.source)
        with plugin_errors(self.source.target):
            return getattr(plugin, method)(*arguments) if hasattr(plugin, method) else default

    @property
    def measures(self) -> bool:
        """Whether the plug-in measures dark footage to fill its bank."""
        return hasattr(_synthesizer(self.source), "measure")

    @property
    def whole_clips(self) -> bool:
        """Whether it must get each clip in one call."""
        # A function draws its parameters and its noise from one generator, so a clip cannot be cut for it.
        return not hasattr(_synthesizer(self.source), "darken")

    def measure(self, windows: Sequence[Clip]) -> Profile:
        """Return the plug-in's measurement of one source of dark footage."""
        return dict(self._call("measure", [window.copy() for window in windows], default={}))

    def adapt(self, measured: Bank, clean: Iterable[Sequence[Frame]]) -> Bank:
        """Return the plug-in's bank for this clean footage: by default, the measurements as they are."""
        return dict(self._call("adapt", measured, clean, default=measured))

    def draw(self, rng: np.random.Generator, bank: Bank, frames: int, shrink: float = 1.0) -> Profile:
        """Return the plug-in's profile for one clip: by default, an empty one."""
        return dict(self._call("draw", rng, bank, frames, shrink, default={}))

    def check(self, profile: Profile, frames: int) -> None:
        """Let the plug-in refuse a profile, if it has a `check`."""
        self._call("check", profile, frames)

    def darken(self, clip: Clip, profile: Profile, seed: int, first: int = 0) -> Clip:
        """Return the darkened clip. The plug-in gets a copy, and must return the same shape and type."""
        dark = self.darken_unchecked(clip.copy(), profile, seed, first)
        return _checked_pixels(self.source.target, dark, clip.shape)

    def darken_unchecked(self, clip: Clip, profile: Profile, seed: int, first: int = 0) -> Any:
        """Return whatever the plug-in gives for this very array, with no copy and no check."""
        if self.whole_clips:
            return self._call("__call__", clip, np.random.default_rng(seed))
        return self._call("darken", clip, profile, seed, first)


class PluginModel(Struct, frozen=True):
    """A class with `segment`, `detect` or `enhance`. One that is a PyTorch module with `losses` can be trained."""

    kind: ClassVar[str] = "plugin-model"
    version: ClassVar[int] = 1
    pretrained: ClassVar[str | None] = None
    source: Source
    names: tuple[str, ...] = ()  # of the classes

    @property
    def is_third_party(self) -> bool:
        """Whether it must run without mixed precision, as it does unless it sets `mixed_precision`."""
        return not getattr(self.source.load(), "mixed_precision", False)

    @property
    def window(self) -> int:
        """The number of frames that an enhancer sees at once."""
        return int(getattr(self.source.load(), "window", 1))

    def build(self, classes: int) -> Module:
        """Return an instance of the user's class, held by an empty PyTorch module if it is not one itself."""
        from torch import nn

        model_class = self.source.load()
        with plugin_errors(self.source.target):
            model = model_class(list(self.names)) if _takes_class_names(model_class) else model_class()
        if isinstance(model, nn.Module):
            return model
        if hasattr(model, "losses"):
            raise PluginError(f"{self.source.target}: a model with `losses` must be a torch.nn.Module.")
        holder = nn.Module()
        vars(holder)["plugin"] = model
        return holder

    def initialise(self, module: Module) -> None:
        """Do nothing, since the plug-in's constructor gives it its starting weights."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Raise InputError: the harness imports no checkpoint into a plug-in."""
        raise InputError(f"{file}: a plug-in loads its own weights.")

    def call(self, module: Module, method: str, argument: Any) -> Any:
        """Return whatever the named method of the user's model gives, with no copy and no check."""
        model = vars(module).get("plugin", module)
        with plugin_errors(self.source.target):
            return getattr(model, method)(argument)

    def augment(self, sample: BoxSample, rng: np.random.Generator) -> BoxSample:
        """Return the sample unchanged."""
        return sample

    def losses(self, module: Module, batch: Sequence[Any], progress: float) -> dict[str, Tensor]:
        """Return the plug-in's loss as named terms."""
        # Samples may be views of frames that later steps read again.
        copies = [type(sample)(*map(np.array, sample)) for sample in batch]
        result = self.call(module, "losses", copies)
        terms = result if isinstance(result, dict) else {"loss": result}
        if not all(_is_scalar_tensor(term) for term in terms.values()):
            raise PluginError(f"{self.source.target}: `losses` must return a scalar tensor, or a dictionary of them.")
        return terms

    def _class_index(self, label: Any) -> int:
        """Return the index of the class that a plug-in gave by name or by number."""
        if not isinstance(label, str):
            label = _to_array(label).item()
        if label in self.names:
            return self.names.index(label)
        if label in range(len(self.names)):
            return int(label)
        raise PluginError(f"{self.source.target}: {label!r} is no class. Give one of {self.names}, or its place.")

    def predict(self, module: Module, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        """Return a segmenter's `keep` best tracks of a video, with masks resized to `size` (height, width)."""
        clip = np.stack(list(frames(0)))
        with plugin_errors(f"{self.source.target}, which must return (label, score, masks) for each track"):
            tracks = [
                (self._class_index(label), float(score), _to_array(track_masks))
                for label, score, track_masks in self.call(module, "segment", clip)
            ]
        for _, score, track_masks in tracks:
            if track_masks.dtype != bool or track_masks.shape != clip.shape[:3] or not np.isfinite(score):
                raise PluginError(
                    f"{self.source.target}: a track needs a finite score and bool masks of shape {clip.shape[:3]}, "
                    f"not {score} and {track_masks.dtype} of shape {track_masks.shape}."
                )
        best = []
        for label, score, track_masks in sorted(tracks, key=lambda track: -track[1])[:keep]:
            best.append(Track(label, score, [masks.counts(mask, size) for mask in track_masks]))
        return best

    def detect(self, module: Module, frame: Frame) -> Boxes:
        """Return a detector's boxes, scores and labels for one frame."""
        with plugin_errors(f"{self.source.target}, which must return boxes, scores and labels"):
            boxes, scores, labels = self.call(module, "detect", frame.copy())
            boxes = _to_array(boxes).astype(np.float32).reshape(-1, 4)
            scores = _to_array(scores).astype(np.float32)
            labels = np.array([self._class_index(label) for label in labels], np.int64)
        are_finite = np.isfinite(boxes).all() and np.isfinite(scores).all()
        are_ordered = (boxes[:, 2:] >= boxes[:, :2]).all()
        if not (are_finite and are_ordered and scores.shape == labels.shape == (len(boxes),)):
            raise PluginError(
                f"{self.source.target}: each box is a finite left, top, right and bottom, with one score and one label."
            )
        return Boxes(boxes, scores, labels)

    def enhance(self, module: Module, frames: Clip) -> Frame:
        """Return the enhanced centre frame of a window. The plug-in may give that frame, or the whole window."""
        window = np.repeat(frames, self.window // len(frames), axis=0)  # a still stands for its whole window
        enhanced = self.call(module, "enhance", window)
        if np.shape(enhanced) == window.shape:
            enhanced = enhanced[len(window) // 2]
        return _checked_pixels(self.source.target, enhanced, frames.shape[1:])
