"""How far a device's results lie from the CPU's, on small inputs and with the same weights and random draws."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from bench.checks.device.workloads import Workload
from bench.runtime.devices import autocast, move_to_device, seed_generators

_PROGRESS = 0.75  # of the phase: past the point where DVIS++ changes its matching


class Trace(NamedTuple):
    """What one model computes from its small inputs. All tensors are on the CPU."""

    layer_outputs: dict[str, Tensor]  # of each layer with weights, the first time that inference calls it
    losses: Tensor | None
    gradient: Tensor | None


class _DrawingOnTheCpu(TorchFunctionMode):
    """A GPU's generator gives other numbers from the same seed, so the draws are made on the CPU and copied."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        options = dict(kwargs or {})
        if function in (torch.rand, torch.randperm) and (device := options.pop("device", None)):
            return function(*args, **options).to(device)
        return function(*args, **options)


@contextmanager
def _recording_layers(module: nn.Module) -> Iterator[dict[str, Tensor]]:
    outputs: dict[str, Tensor] = {}
    names = {layer: name for name, layer in module.named_modules() if any(True for _ in layer.parameters(False))}

    def record(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and names[layer] not in outputs:
            outputs[names[layer]] = output.detach().to("cpu", torch.float32, copy=True)

    with ExitStack() as hooks:
        for layer in names:
            hooks.enter_context(layer.register_forward_hook(record))
        yield outputs


def trace(workload: Workload, module: nn.Module, device: torch.device, precision: str) -> Trace:
    """Move the module to the device, and return its inference, losses and gradient there. Its state stays as it is."""
    move_to_device(module, device, workload.adapter).eval()  # which also turns off dropout
    with torch.no_grad(), autocast(device, precision), _recording_layers(module) as layer_outputs:
        workload.small_inference(module)
    if workload.phase is None:
        return Trace(layer_outputs, None, None)

    learning = copy.deepcopy(module)  # a loss may fill a memory
    batch = workload.small_batch()
    seed_generators(0)
    with _DrawingOnTheCpu(), autocast(device, precision):
        terms = workload.adapter.losses(learning, batch, _PROGRESS)
    losses = torch.stack([term.float() for term in terms.values()])
    losses.sum().backward()
    gradients = [weight.grad.flatten() for weight in learning.parameters() if weight.grad is not None]
    return Trace(layer_outputs, losses.detach().cpu(), torch.cat(gradients).cpu())


def relative_error(value: Tensor | None, reference: Tensor | None) -> float | None:
    """Return the length of the difference over that of the reference, or infinity if they cannot be compared."""
    if value is None or reference is None:
        return None
    if value.shape != reference.shape:
        return torch.inf
    difference, length = (torch.linalg.vector_norm(x, dtype=torch.float64) for x in (value - reference, reference))
    return float((difference / length.clamp(min=1e-30)).nan_to_num(torch.inf, torch.inf))


def layer_error(traced: Trace, reference: Trace) -> float:
    """Return the largest relative error of any layer's output in inference."""
    if traced.layer_outputs.keys() != reference.layer_outputs.keys():
        return torch.inf
    errors = (relative_error(traced.layer_outputs[name], output) for name, output in reference.layer_outputs.items())
    return max(error or 0.0 for error in errors)
