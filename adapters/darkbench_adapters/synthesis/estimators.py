"""VDP-Net and Lin's estimator, with their recipes."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from darkbench_adapters.errors import InputError
from darkbench_adapters.method import RecipeOptions
from darkbench_adapters.phases import Phase
from darkbench_adapters.protocols import Clip, Estimator, Frame, Profile, Recipe, Step
from darkbench_adapters.sizes import ModelSize
from darkbench_adapters.synthesis.synthesizers import Elvis, Lin
from darkbench_adapters.tensors import to_float_tensor, to_images
from darkbench_adapters.weights import pretrained
from darkbench_reference.synth import elvis, lin

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Labels = NDArray[np.float64]
_WINDOW = 5
_CROPS_A_SIDE = 4


@lru_cache(maxsize=64)
def _starts(length: int, side: int) -> tuple[int, ...]:
    return tuple(np.linspace(0, length - side, min(_CROPS_A_SIDE, -(-length // side))).astype(int).tolist())


def _patches(dark: Clip, side: int) -> list[Clip]:
    """Return up to 16 patches spread over the frame, unresized, since resizing would change the noise."""
    short = [(0, max(0, side - length)) for length in dark.shape[1:3]]
    if min(dark.shape[1:3]) < side:
        dark = np.pad(dark, [(0, 0), *short, (0, 0)], mode="symmetric")
    tops, lefts = (_starts(length, side) for length in dark.shape[1:3])
    return [dark[:, top : top + side, left : left + side] for top in tops for left in lefts]


class _VdpSample(NamedTuple):
    dark: Clip
    clip_labels: Labels
    frame_labels: Labels


class VdpNet(Struct, frozen=True):
    """VDP-Net (ELVIS, section 3.2), which reads a profile of `ours` from five dark frames."""

    kind: ClassVar[str] = "vdp-net"
    version: ClassVar[int] = 3
    parameters: ClassVar[Sequence[str]] = elvis.Profile.__struct_fields__
    backbone: str
    patch: int
    pretrained: str | None
    stages: int = 4  # of the backbone
    noise_filters: int = 0  # first filters that start as high-pass ones
    angular_loss: bool = True
    fusion: bool = True
    released_labels: bool = False  # the authors' checkpoint orders and scales the blur labels differently

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference import vdpnet

        return vdpnet.VdpNet(self.backbone, stages=self.stages, fusion=self.fusion)

    def initialise(self, module: Any) -> None:
        """Load the pretrained backbone, and plant the high-pass filters."""
        if self.pretrained:
            pretrained.load_resnet(module.backbone, self.pretrained)
        module.plant_noise_filters(self.noise_filters)

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Load the authors' checkpoint."""
        from darkbench_adapters.weights import checkpoints

        checkpoints.import_vdpnet(module, file)

    def sample(self, clean: Clip, rng: np.random.Generator) -> _VdpSample:
        """Darken the most detailed patch of a clean crop, since blur does not show in a flat one."""
        patches = _patches(clean, self.patch)
        detail = np.abs(np.diff(np.array([patch[0, ::4, ::4, 1] for patch in patches], np.int16))).mean((1, 2))
        return self._darkened(patches[detail.argmax()], rng)

    def _darkened(self, clean: Clip, rng: np.random.Generator) -> _VdpSample:
        labels = elvis.random_labels(rng, _WINDOW)
        profile = msgspec.structs.asdict(elvis.profile_from_labels(*labels))
        return _VdpSample(Elvis().darken(clean, profile, int(rng.integers(1 << 63))), *labels)

    def losses(self, module: Module, batch: Sequence[_VdpSample], progress: float) -> dict[str, Tensor]:
        """Return the terms of ELVIS's Eq. 10."""
        from darkbench_reference import vdpnet

        dark, of_clip, of_frames = (np.stack(column) for column in zip(*batch, strict=True))
        predicted = module(to_images(dark, module))
        return vdpnet.losses(
            predicted, to_float_tensor(of_clip, module), to_float_tensor(of_frames, module), angular=self.angular_loss
        )

    def _labels(self, module: Module, window: Clip) -> tuple[Labels, Labels]:
        """Return the estimated labels, averaged over the patches."""
        predicted = module(to_images(np.stack(_patches(window, self.patch)), module))
        of_clip, of_frames = (labels.detach().double().mean(0).cpu().numpy() for labels in predicted)
        return of_clip, of_frames[:, [1, 0, 2]] * [1, 1, -0.5] if self.released_labels else of_frames

    def estimate(self, module: Module, dark: Clip) -> Profile:
        """Return the profile that five evenly spaced frames show."""
        of_clip, of_frames = self._labels(module, dark[np.linspace(0, len(dark) - 1, _WINDOW).round().astype(int)])
        return msgspec.structs.asdict(elvis.profile_from_labels(of_clip, of_frames[: 1 if len(dark) == 1 else None]))

    def trial(self, module: Module, clean: Clip, rng: np.random.Generator) -> Labels:
        """Darken a clip at random, and return the true and the estimated labels, (2, parameters)."""
        dark, *truth = self._darkened(clean, rng)
        return np.array([np.r_[of_clip, blur[_WINDOW // 2]] for of_clip, blur in (truth, self._labels(module, dark))])


class _DenSample(NamedTuple):
    dark: Clip
    labels: Labels
    noiseless: NDArray[np.float32]


class Den(Struct, frozen=True):
    """Lin et al.'s estimator, which reads the noise parameters of `lin` from one dark frame."""

    kind: ClassVar[str] = "lin-estimator"
    version: ClassVar[int] = 2
    pretrained: ClassVar[str | None] = None
    parameters: ClassVar[Sequence[str]] = tuple(lin.NOISE_MAXIMA)
    width: int
    patch: int

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference import den

        return den.Den(self.width, self.patch)

    def initialise(self, module: Module) -> None:
        """Keep the random weights."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Raise InputError, since there is no importer."""
        raise InputError(f"{file}: there is no importer for Lin's estimator; leave it out to have one trained.")

    def sample(self, clean: Clip, rng: np.random.Generator) -> _DenSample:
        """Darken a clean crop at random, and return it with its labels and its noiseless version."""
        labels = rng.random(len(lin.NOISE_MAXIMA))
        profile = lin.random_darkening(rng) | lin.noise_from_labels(labels)
        dark = Lin().darken(clean, profile, int(rng.integers(1 << 63)))
        return _DenSample(dark[0], labels, lin.dimmed_levels(lin.Profile(**profile))[clean[0]])

    def losses(self, module: Module, batch: Sequence[_DenSample], progress: float) -> dict[str, Tensor]:
        """Return the errors of the labels and of the denoised patch."""
        from darkbench_reference import den

        dark, labels, noiseless = (np.stack(column) for column in zip(*batch, strict=True))
        target = to_float_tensor(noiseless, module).movedim(-1, -3)
        return den.losses(module(to_images(dark, module)), to_float_tensor(labels, module), target)

    def _labels(self, module: Module, frame: Frame) -> Labels:
        """Return the estimated labels, averaged over the patches."""
        predicted = module(to_images(np.concatenate(_patches(frame[None], self.patch)), module))[0]
        labels: Labels = predicted.detach().clamp(0, 1).double().mean(0).cpu().numpy()
        return labels

    def estimate(self, module: Module, dark: Clip) -> Profile:
        """Return the noise parameters that the middle frame shows."""
        return lin.noise_from_labels(self._labels(module, dark[len(dark) // 2]))

    def trial(self, module: Module, clean: Clip, rng: np.random.Generator) -> Labels:
        """Darken a clip at random, and return the true and the estimated labels, (2, parameters)."""
        dark, labels, _ = self.sample(clean, rng)
        return np.array([labels, self._labels(module, dark)])


_QUICK: dict[str, Any] = {"betas": (0.9, 0.95), "warmup": 0.05, "cosine_periods": (1.0,)}
_PUBLISHED: dict[str, Any] = {"batch": 16, "rate": 2e-4, "betas": (0.5, 0.999)}
# The papers count epochs: 100 over YouTube-VIS's 2,238 videos, and 10 over its 61,845 frames.
_VDPNET = {
    ModelSize.MINIMAL: (
        VdpNet("resnet10", 32, None, stages=2, noise_filters=42),
        Phase("vdpnet", 6, 4, 1e-3, frames=_WINDOW, crop=32),
    ),
    ModelSize.NARROW: (
        VdpNet("resnet18", 64, pretrained.RESNET18, stages=2, noise_filters=42),
        Phase("vdpnet", 1200, 12, 3e-3, frames=_WINDOW, crop=192, **_QUICK),
    ),
    ModelSize.PUBLISHED: (
        VdpNet("resnet18", 256, pretrained.RESNET18),
        Phase("vdpnet", 13_988, frames=_WINDOW, crop=256, **_PUBLISHED),
    ),
}
_DEN = {
    ModelSize.MINIMAL: (Den(4, 32), Phase("den", 6, 4, 1e-3, crop=32)),
    ModelSize.NARROW: (Den(8, 64), Phase("den", 800, 16, 1e-3, crop=64, **_QUICK)),
    ModelSize.PUBLISHED: (Den(32, 64), Phase("den", 38_653, crop=64, **_PUBLISHED)),
}


def vdpnet_recipe(options: RecipeOptions, *, angular_loss: bool, fusion: bool) -> Recipe[Estimator]:
    """Return VDP-Net's recipe, with or without the two parts that ELVIS's Table 4 ablates."""
    model, phase = _VDPNET[options.size]
    return Recipe((Step(replace(model, angular_loss=angular_loss, fusion=fusion), phase),))


def authors_vdpnet(options: RecipeOptions) -> Recipe[Estimator]:
    """Return the VDP-Net that the authors' checkpoint fits."""
    return Recipe(ready=VdpNet("resnet18", 256, None, released_labels=True))


def den_recipe(options: RecipeOptions) -> Recipe[Estimator]:
    """Return the recipe of Lin's estimator."""
    return Recipe((Step(*_DEN[options.size]),))
