"""A synthesizer as a transform in the user's own PyTorch loader."""

from typing import Any

import torch
from PIL import Image

from adapters.errors import InputError
from adapters.protocols import Profile
from bench.darkening import chooser
from bench.files import StrPath


class Darken:
    """Darkens a PIL image, a uint8 array (..., H, W, 3), or a tensor (..., 3, H, W) of uint8 or of floats in [0, 1].

    The result is of the same kind. Each call draws its seed from PyTorch's generator, as torchvision's transforms
    do, so every worker and epoch gets other noise, and `torch.manual_seed` repeats it. `like` is measured once.
    """

    def __init__(self, synth: str = "ours", *, profile: Profile | StrPath | None = None, like: Any = None) -> None:
        self._chooser = chooser(synth, profile, like)

    def __call__(self, clip: Any) -> Any:
        seed = int(torch.randint(1 << 62, ()))
        if isinstance(clip, Image.Image):
            return Image.fromarray(self._chooser.darken(clip.convert("RGB"), seed))
        if not isinstance(clip, torch.Tensor):
            return self._chooser.darken(clip, seed)
        if clip.ndim not in (3, 4) or clip.shape[-3] != 3:
            raise InputError(f"A tensor must be (3, H, W) or (T, 3, H, W), not {tuple(clip.shape)}.")
        if (scaled := clip.is_floating_point()) and not 0 <= clip.min() <= clip.max() <= 1:
            raise InputError("A tensor of floats must lie in [0, 1]. Darken before you normalise.")
        levels = (255 * clip.detach().float()).round().byte() if scaled else clip
        dark = torch.from_numpy(self._chooser.darken(levels.movedim(-3, -1).cpu().numpy(), seed)).movedim(-1, -3)
        return (dark / 255 if scaled else dark).to(clip).contiguous()
