"""A way around a fault in PyTorch's batch normalisation on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn


@contextmanager
def sound_batch_norm_gradients(module: nn.Module) -> Iterator[None]:
    """Give the gradient that reaches each 2-D batch norm the memory layout of that norm's output.

    For a batch of one image, the CPU kernel of torch 2.16 misreads a transposed gradient, such as comes back from
    a transformer, and returns wrong values without an error.
    """
    with ExitStack() as hooks:
        for norm in module.modules():
            if isinstance(norm, nn.BatchNorm2d):
                hooks.enter_context(norm.register_forward_hook(_align_gradient))
        yield


def _align_gradient(norm: nn.Module, inputs: object, output: Tensor) -> None:
    if output.is_cpu and len(output) == 1 and output.requires_grad:
        strides = output.stride()
        output.register_hook(lambda gradient: gradient.new_empty_strided(gradient.shape, strides).copy_(gradient))
