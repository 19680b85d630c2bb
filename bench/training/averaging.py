"""The mean of a module's weights over the last steps of a phase, which damps the chance in those steps."""

import torch
from torch import Tensor, nn

from darkbench_adapters.phases import Phase


class WeightAverage:
    """A running mean of the weights that learn, and of batch norms' statistics."""

    def __init__(self, module: nn.Module, phase: Phase) -> None:
        self.first_step = phase.steps - round(phase.average * phase.steps)
        learning = [weight for weight in module.parameters() if weight.requires_grad]
        statistics = [buffer for buffer in module.buffers() if buffer.is_floating_point()]
        self.current: list[Tensor] = [*learning, *statistics]
        self.mean: list[Tensor] = []

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Take in the weights after this step, if it is among the averaged ones."""
        if step == self.first_step:
            self.mean[:] = [tensor.clone() for tensor in self.current]
        elif step > self.first_step:
            for mean, tensor in zip(self.mean, self.current, strict=True):
                mean.lerp_(tensor, 1 / (step - self.first_step + 1))

    @torch.no_grad()
    def apply(self) -> None:
        """Give the module the mean, if any step was averaged."""
        for tensor, mean in zip(self.current, self.mean, strict=False):
            tensor.copy_(mean)
