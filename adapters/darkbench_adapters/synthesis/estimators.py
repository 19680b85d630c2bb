"""VDP-Net and Lin's estimator, as published."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Clip, Frame, Profile
from darkbench_adapters.synthesis.synthesizers import Elvis, Lin
from darkbench_adapters.tensors import to_float_tensor, to_images
from darkbench_adapters.weights import pretrained
from darkbench_reference.synth import elvis, lin

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

Labels = NDArray[np.float64]
WINDOW = 5
_CROPS_A_SIDE = 4


@lru_cache(maxsize=64)
def _starts(length: int, side: int) -> tuple[int, ...]:
    return tuple(np.linspace(0, length - side, min(_CROPS_A_SIDE, -(-length // side))).astype(int).tolist())


def spread_patches(dark: Clip, side: int, least_side: int | None = None) -> list[Clip]:
    """Return up to 16 patches spread over the frame, unresized, since resizing would change the noise.

    A smaller frame is mirrored out to `least_side`, which is by default the patches' side.
    """
    missing = [(0, max(0, (least_side or side) - length)) for length in dark.shape[1:3]]
    if any(after for _, after in missing):
        dark = np.pad(dark, [(0, 0), *missing, (0, 0)], mode="symmetric")
    tops, lefts = (_starts(length, min(side, length)) for length in dark.shape[1:3])
    return [dark[:, top : top + side, left : left + side] for top in tops for left in lefts]


class VdpSample(NamedTuple):
    """A darkened clip, or what the network reads of it, with the labels that it was darkened with."""

    dark: NDArray[Any]
    clip_labels: Labels
    frame_labels: Labels


def darkened_by_labels(clean: Clip, clip_labels: Labels, frame_labels: Labels, rng: np.random.Generator) -> VdpSample:
    """Return the clip darkened by ELVIS's model with these labels."""
    profile = msgspec.structs.asdict(elvis.profile_from_labels(clip_labels, frame_labels))
    return VdpSample(Elvis().darken(clean, profile, int(rng.integers(1 << 63))), clip_labels, frame_labels)


class VdpEstimator(Struct, frozen=True, kw_only=True):
    """What all sizes of VDP-Net share: the loss, and the way from five dark frames to a profile of `ours`."""

    parameters: ClassVar[Sequence[str]] = elvis.Profile.__struct_fields__
    angular_loss: bool = True
    fusion: bool = True

    def _as_input(self, dark: NDArray[Any], module: Module) -> Tensor:
        """Return stacked samples' `dark` as the network's input."""
        raise NotImplementedError

    def _patch_inputs(self, window: Clip) -> NDArray[Any]:
        """Return the patches of five frames, each as a sample's `dark` would be."""
        raise NotImplementedError

    def losses(self, module: Module, batch: Sequence[VdpSample], progress: float) -> dict[str, Tensor]:
        """Return the terms of ELVIS's Eq. 10."""
        from darkbench_reference import vdpnet

        dark, of_clip, of_frames = (np.stack(column) for column in zip(*batch, strict=True))
        predicted = module(self._as_input(dark, module))
        return vdpnet.losses(
            predicted, to_float_tensor(of_clip, module), to_float_tensor(of_frames, module), angular=self.angular_loss
        )

    def _labels(self, module: Module, window: Clip) -> tuple[Labels, Labels]:
        """Return the estimated labels, averaged over the patches."""
        predicted = module(self._as_input(self._patch_inputs(window), module))
        of_clip, of_frames = (labels.detach().double().mean(0).cpu().numpy() for labels in predicted)
        return of_clip, of_frames

    def estimate(self, module: Module, dark: Clip) -> Profile:
        """Return the profile that five evenly spaced frames show."""
        of_clip, of_frames = self._labels(module, dark[np.linspace(0, len(dark) - 1, WINDOW).round().astype(int)])
        return msgspec.structs.asdict(elvis.profile_from_labels(of_clip, of_frames[: 1 if len(dark) == 1 else None]))

    def trial(self, module: Module, clean: Clip, rng: np.random.Generator) -> Labels:
        """Darken a clip at random, and return the true and the estimated labels, (2, parameters)."""
        dark, *truth = darkened_by_labels(clean, *elvis.random_labels(rng, WINDOW), rng)
        return np.array([np.r_[of_clip, blur[WINDOW // 2]] for of_clip, blur in (truth, self._labels(module, dark))])


class VdpNet(VdpEstimator, frozen=True):
    """VDP-Net (ELVIS, section 3.2), which reads a profile of `ours` from five dark frames."""

    kind: ClassVar[str] = "vdp-net"
    version: ClassVar[int] = 4
    backbone: str
    patch: int
    pretrained: str | None
    stages: int = 4  # of the backbone
    released_labels: bool = False  # the authors' checkpoint orders and scales the blur labels differently

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference import vdpnet

        return vdpnet.VdpNet(self.backbone, stages=self.stages, fusion=self.fusion)

    def initialise(self, module: Any) -> None:
        """Load the pretrained backbone."""
        if self.pretrained:
            pretrained.load_resnet(module.backbone, self.pretrained)

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Load the authors' checkpoint."""
        from darkbench_adapters.weights import checkpoints

        checkpoints.import_vdpnet(module, file)

    def sample(self, clean: Clip, rng: np.random.Generator) -> VdpSample:
        """Darken the most detailed patch of a clean crop, since blur does not show in a flat one."""
        patches = spread_patches(clean, self.patch)
        detail = np.abs(np.diff(np.array([patch[0, ::4, ::4, 1] for patch in patches], np.int16))).mean((1, 2))
        return darkened_by_labels(patches[detail.argmax()], *elvis.random_labels(rng, WINDOW), rng)

    def _as_input(self, dark: NDArray[Any], module: Module) -> Tensor:
        return to_images(dark, module)

    def _patch_inputs(self, window: Clip) -> NDArray[Any]:
        return np.stack(spread_patches(window, self.patch))

    def _labels(self, module: Module, window: Clip) -> tuple[Labels, Labels]:
        of_clip, of_frames = super()._labels(module, window)
        return of_clip, of_frames[:, [1, 0, 2]] * [1, 1, -0.5] if self.released_labels else of_frames


class _DenSample(NamedTuple):
    dark: Clip
    labels: Labels
    noiseless: NDArray[np.float32]


def darkened_by_noise_labels(clean: Clip, labels: Labels, rng: np.random.Generator) -> tuple[Clip, Profile]:
    """Return the clip with Lin's random darkening and the noise of these labels, and that profile."""
    profile = lin.random_darkening(rng) | lin.noise_from_labels(labels)
    return Lin().darken(clean, profile, int(rng.integers(1 << 63))), profile


class DenEstimator(Struct, frozen=True):
    """What all sizes of Lin's estimator share: the way from one dark frame to the noise parameters of `lin`."""

    pretrained: ClassVar[str | None] = None
    parameters: ClassVar[Sequence[str]] = tuple(lin.NOISE_MAXIMA)

    def initialise(self, module: Module) -> None:
        """Keep the random weights."""

    def import_weights(self, module: Module, file: Path, *, whole: bool) -> None:
        """Raise InputError, since there is no importer."""
        raise InputError(f"{file}: there is no importer for Lin's estimator; leave it out to have one trained.")

    def _patch_labels(self, module: Module, frame: Frame) -> Tensor:
        """Return the estimated labels of each patch of the frame, (patches, 8)."""
        raise NotImplementedError

    def _labels(self, module: Module, frame: Frame) -> Labels:
        """Return the estimated labels, averaged over the patches."""
        labels: Labels = self._patch_labels(module, frame).detach().clamp(0, 1).double().mean(0).cpu().numpy()
        return labels

    def estimate(self, module: Module, dark: Clip) -> Profile:
        """Return the noise parameters that the middle frame shows."""
        return lin.noise_from_labels(self._labels(module, dark[len(dark) // 2]))

    def trial(self, module: Module, clean: Clip, rng: np.random.Generator) -> Labels:
        """Darken a clip at random, and return the true and the estimated labels, (2, parameters)."""
        labels = rng.random(len(lin.NOISE_MAXIMA))
        dark, _ = darkened_by_noise_labels(clean, labels, rng)
        return np.array([labels, self._labels(module, dark[0])])


class Den(DenEstimator, frozen=True):
    """Lin et al.'s estimator, a U-Net on patches of one frame."""

    kind: ClassVar[str] = "lin-estimator"
    version: ClassVar[int] = 2
    width: int
    patch: int

    def build(self, classes: int) -> Module:
        """Return the network, with random weights."""
        from darkbench_reference import den

        return den.Den(self.width, self.patch)

    def sample(self, clean: Clip, rng: np.random.Generator) -> _DenSample:
        """Darken a clean crop at random, and return it with its labels and its noiseless version."""
        labels = rng.random(len(lin.NOISE_MAXIMA))
        dark, profile = darkened_by_noise_labels(clean, labels, rng)
        return _DenSample(dark[0], labels, lin.dimmed_levels(lin.Profile(**profile))[clean[0]])

    def losses(self, module: Module, batch: Sequence[_DenSample], progress: float) -> dict[str, Tensor]:
        """Return the errors of the labels and of the denoised patch."""
        from darkbench_reference import den

        dark, labels, noiseless = (np.stack(column) for column in zip(*batch, strict=True))
        target = to_float_tensor(noiseless, module).movedim(-1, -3)
        return den.losses(module(to_images(dark, module)), to_float_tensor(labels, module), target)

    def _patch_labels(self, module: Module, frame: Frame) -> Tensor:
        labels: Tensor = module(to_images(np.concatenate(spread_patches(frame[None], self.patch)), module))[0]
        return labels
