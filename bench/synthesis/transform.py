"""A synthesizer as a torchvision transform, for the user's own PyTorch loader."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils._pytree import KeyPath, MappingKey, SequenceKey, key_get, tree_flatten_with_path, tree_unflatten
from torchvision import tv_tensors

from bench.runtime import methods
from bench.runtime.files import StrPath
from bench.synthesis.arrays import profile_source
from bench.synthesis.profile_files import chosen_synthesizer
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Profile

_PICTURE_KEY = re.compile(r"image|img|pixel_values|video|clip|frame|rgb", re.IGNORECASE)
_LABEL_KEY = re.compile(r"mask|label|target|seg|annot|box|point|depth|flow|(^|_)gt(_|$)", re.IGNORECASE)

Leaves = list[tuple[KeyPath, Any]]


class Darken(torch.nn.Module):
    """Darken the pictures of a sample, and pass its boxes, masks, keypoints and labels through.

    A picture is a PIL image, a uint8 array (..., H, W, 3), or a tensor (..., 3, H, W) of uint8 or of floats in [0, 1].
    It comes back with the same type, dtype and device. A sample is a picture, or tuples, lists and dictionaries that
    hold pictures, given as one argument or several.

    Each still of a `tv_tensors.Image` batch gets its own profile, and a `tv_tensors.Video` keeps one. A plain tensor
    or array of four dimensions is one clip, unless `batch` says that it holds unrelated stills.

    Seeds come from PyTorch's generator, so every worker and epoch gets other noise, and `torch.manual_seed` repeats
    it. `synth`, `profile` and `like` are as in `bench.darken`; `like` is measured once.
    """

    def __init__(
        self,
        synth: str | None = None,
        *,
        profile: Profile | StrPath | None = None,
        like: Any = None,
        batch: bool = False,
    ) -> None:
        super().__init__()
        self.synth = chosen_synthesizer(synth, profile)
        self.batch = batch
        self._profile_source = profile_source(self.synth, profile, like)

    def forward(self, *inputs: Any) -> Any:
        """Return the sample with its pictures darkened. Several arguments come back as a tuple."""
        sample = inputs[0] if len(inputs) == 1 else inputs
        leaves, structure = tree_flatten_with_path(sample)
        values = [value for _, value in leaves]
        for index in _find_pictures(sample, leaves):
            values[index] = self._darken_picture(values[index])
        return tree_unflatten(values, structure)

    def extra_repr(self) -> str:
        """Return the settings that a printed `Compose` shows."""
        return f"{self.synth!r}, batch={self.batch}"

    def __getstate__(self) -> dict[str, Any]:
        # A plug-in loaded from a file cannot be unpickled in a new process, so the worker loads it by name.
        without_synthesizer = replace(self._profile_source, synthesizer=None)  # type: ignore[arg-type]
        return self.__dict__ | {"_profile_source": without_synthesizer}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._profile_source = replace(self._profile_source, synthesizer=methods.synthesizer(self.synth))

    def _darken_picture(self, picture: Any) -> Any:
        if isinstance(picture, Image.Image):
            return Image.fromarray(self._darken_array(np.asarray(picture.convert("RGB")), clip_dimensions=3))
        is_stills = isinstance(picture, tv_tensors.Image) or (self.batch and not isinstance(picture, tv_tensors.Video))
        clip_dimensions = 3 if is_stills and picture.ndim <= 4 else 4
        if isinstance(picture, np.ndarray):
            return self._darken_array(picture, clip_dimensions)
        tensor = picture.detach().as_subclass(torch.Tensor)
        levels = _to_levels(tensor).movedim(-3, -1).cpu().numpy()
        dark = torch.from_numpy(self._darken_array(levels, clip_dimensions)).movedim(-1, -3)
        if tensor.is_floating_point():
            dark = dark / 255
        dark = dark.to(tensor).contiguous()
        return tv_tensors.wrap(dark, like=picture) if isinstance(picture, tv_tensors.TVTensor) else dark

    def _darken_array(self, pixels: np.ndarray, clip_dimensions: int) -> np.ndarray:
        """Darken with one profile for each array of the last `clip_dimensions` dimensions."""
        if pixels.ndim > clip_dimensions and len(pixels):
            return np.stack([self._darken_array(part, clip_dimensions) for part in pixels])
        return self._profile_source.darken(pixels, int(torch.randint(1 << 62, ())))


def _to_levels(tensor: torch.Tensor) -> torch.Tensor:
    """Return a picture's tensor as uint8, or refuse it."""
    if tensor.ndim < 3 or tensor.shape[-3] != 3 or not tensor.numel():
        raise InputError(f"A picture's tensor must be (3, H, W) or (..., 3, H, W), not {tuple(tensor.shape)}.")
    if tensor.dtype == torch.uint8:
        return tensor
    if not tensor.is_floating_point():
        raise InputError(f"A picture's tensor must hold uint8 or floats, not {tensor.dtype}.")
    slack = max(0.5 / 255, torch.finfo(tensor.dtype).eps)  # resizing and blending overshoot by a rounding error
    least = float(tensor.min())
    most = float(tensor.max())
    if not -slack <= least <= most <= 1 + slack:
        raise InputError(
            f"A tensor of floats must lie in [0, 1], but this runs from {least:.4g} to {most:.4g}. "
            "Darken before you normalise."
        )
    return (255 * tensor.float()).round_().clamp_(0, 255).byte()


def _find_pictures(sample: Any, leaves: Leaves) -> list[int]:
    """Return the indices of the leaves to darken."""
    marked = [
        index for index, (_, value) in enumerate(leaves) if isinstance(value, tv_tensors.Image | tv_tensors.Video)
    ]
    if marked:
        return marked
    candidates = [index for index, (_, value) in enumerate(leaves) if _could_be_picture(value)]
    non_labels = [index for index in candidates if not _LABEL_KEY.search(_last_key(leaves[index][0]))]
    named = [index for index in non_labels if _PICTURE_KEY.search(_last_key(leaves[index][0]))]
    if named:
        return named
    if not non_labels:
        raise InputError(
            "The sample holds no picture: a PIL image, a uint8 array (..., H, W, 3) or a tensor (..., 3, H, W). "
            "Wrap yours in tv_tensors.Image or tv_tensors.Video."
        )
    path, first = leaves[non_labels[0]]
    if not _is_in_list_of_pictures(sample, path):
        return non_labels[:1]
    siblings = [index for index in non_labels if leaves[index][0][:-1] == path[:-1]]
    return [index for index in siblings if _picture_type(leaves[index][1]) == _picture_type(first)]


def _could_be_picture(value: Any) -> bool:
    if isinstance(value, tv_tensors.TVTensor):  # boxes, masks and keypoints
        return False
    return isinstance(value, Image.Image) or (isinstance(value, torch.Tensor | np.ndarray) and value.ndim >= 3)


def _last_key(path: KeyPath) -> str:
    """Return the innermost dictionary key above a leaf, or an empty string."""
    return next((str(step.key) for step in reversed(path) if isinstance(step, MappingKey)), "")


def _is_in_list_of_pictures(sample: Any, path: KeyPath) -> bool:
    """Tell whether a leaf is in a list or an inner tuple. The outermost tuple is `(image, target)`."""
    if not path or not isinstance(path[-1], SequenceKey):
        return False
    return len(path) > 1 or isinstance(key_get(sample, path[:-1]), list)


def _picture_type(value: Any) -> object:
    """Return what the pictures of one list have in common, and a mask beside them has not."""
    if isinstance(value, Image.Image):
        return value.mode in ("1", "P", "L", "I", "I;16")
    return value.dtype, value.ndim, value.shape[-3 if isinstance(value, torch.Tensor) else -1]
