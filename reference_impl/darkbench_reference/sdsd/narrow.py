"""Our SDSD-Net for short schedules and few scenes: its alignment, fusion and noise head, with one tone curve.

On small crops of a few scenes, the illumination head can only guess how bright a region should be. Its errors then
drown the gradient that would teach denoising, and its guesses vary over the frame.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.sdsd.layers import lrelu
from darkbench_reference.sdsd.network import NOISE_HEAD, Enhanced, SdsdNet, charbonnier, pad_to_multiple

_EXPOSED_LEVEL = 0.4  # the mean that a frame is amplified to
_KNEE = 0.6  # of the first tone curve, x / (knee + x), which leaves that level as it is
_USUAL_GAIN = 8.0
_NOISE_SCALE = 0.3  # of the head's output, so that one step of the optimiser is smaller than the noise
_CURVE_SCALE = 10.0  # of the curve's parameters, which must travel further than a weight
_RESULT_WEIGHT = 0.1


def exposure_gains(levels: Tensor) -> Tensor:
    """Return the gain, at least 1, for frames of these mean levels from 0 to 1."""
    return (_EXPOSED_LEVEL / (levels + 1 / 255)).clamp(min=1)


def _smoothed(images: Tensor) -> Tensor:
    """Return the images, (B, 3, H, W), after a binomial blur of one pixel."""
    taps = images.new_tensor([1, 4, 6, 4, 1]) / 16
    padded = F.pad(images, (2, 2, 2, 2), mode="replicate")
    return F.conv2d(padded, torch.outer(taps, taps).expand(3, 1, 5, 5), groups=3)


class NarrowSdsdNet(SdsdNet):
    """It amplifies each clip by its frames' mean level, and starts as a blur and a fixed curve."""

    def __init__(self, width: int, groups: int, head_width: int) -> None:
        super().__init__(width, groups, 1, 1, head_width, heads=(NOISE_HEAD,))
        self.init_for_short_schedule()
        # For each channel, the logarithms of the curve's knee and slope, and how the knee follows the gain.
        self.curve = nn.Parameter(torch.zeros(3, 3, 1, 1))

    def forward(self, clips: Tensor, levels: Tensor) -> Enhanced:  # type: ignore[override]
        """Enhance the centre frames of clips, (B, 5, 3, H, W), cut from frames whose mean levels are `levels`, (B,).

        The illumination and the denoised frame are on the scale of the amplified clip.
        """
        gains = exposure_gains(levels)[:, None, None, None]
        amplified = clips * gains[..., None]
        frames = clips.shape[1]
        centre = amplified[:, frames // 2].contiguous(memory_format=torch.channels_last)
        full_size = lrelu(self.conv_first_1(amplified.flatten(0, 1).contiguous(memory_format=torch.channels_last)))
        detail = full_size if frames == 1 else lrelu(self.conv_first_1(centre))
        noise = self.head(self.fuse(full_size, frames), detail, NOISE_HEAD)
        with torch.autocast(clips.device.type, enabled=False):
            denoised = _smoothed(centre) - _NOISE_SCALE * noise
            signal = denoised.detach().clamp(min=0)  # the guess at the brightness must not bend the denoiser
            log_knee, log_slope, power = _CURVE_SCALE * self.curve
            illumination = _KNEE * log_knee.exp() * (gains / _USUAL_GAIN) ** power + log_slope.exp() * signal
            return Enhanced(signal / illumination, illumination, denoised)


def noiseless(dark: Tensor, truth: Tensor) -> Tensor:
    """Return the truth in the dark crop's tones: for each channel, the quadratic of it that fits the dark one best.

    Both are (B, 3, H, W). The noise is unrelated to the truth, so the fit leaves it out.
    """
    centred = (truth - truth.mean((2, 3), keepdim=True)).flatten(2).double()
    basis = torch.stack([torch.ones_like(centred), centred, centred.square()], dim=3)  # (B, 3, H W, 3)
    ridge = 1e-3 * torch.eye(3, device=dark.device)  # for a flat crop
    weights = torch.linalg.solve(basis.mT @ basis + ridge, basis.mT @ dark.flatten(2).double()[..., None])
    fitted: Tensor = basis @ weights
    return fitted.float().view(dark.shape)


def losses(network: NarrowSdsdNet, clips: Tensor, levels: Tensor, truth: Tensor) -> dict[str, Tensor]:
    """Return the error of the denoised frame, and that of the result, which trains only the curve. Both are sums."""
    enhanced = network(clips, levels)
    target = noiseless(clips[:, clips.shape[1] // 2] * exposure_gains(levels)[:, None, None, None], truth)
    # An error counts about as much as it will show after the curve.
    error = (enhanced.denoised - target) / (_KNEE + target.clamp(min=0))
    return {"noise": error.abs().sum(), "result": _RESULT_WEIGHT * charbonnier(enhanced.result, truth)}


def enhance(network: NarrowSdsdNet, clips: Tensor) -> Tensor:
    """Return the enhanced centre frames, (B, 3, H, W) in [0, 1], of clips of whole frames of any size."""
    height, width = clips.shape[3:]
    result: Tensor = network(pad_to_multiple(clips), clips.mean((1, 2, 3, 4))).result
    return result[..., :height, :width].clamp(0, 1)
