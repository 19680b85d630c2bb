"""A phase's optimiser, and its rate at each step."""

import math

import torch
from torch import nn

from darkbench_adapters.phases import Phase, SgdPhase

_UNDECAYED_LAYERS = (nn.LayerNorm, nn.GroupNorm, nn.modules.batchnorm._BatchNorm, nn.Embedding)


def rate_factor(phase: Phase, step: int) -> float:
    """Return the share of the full learning rate at a step, after the drops, cosine periods and warm-up."""
    progress = step / phase.steps
    factor = 0.1 ** sum(progress >= drop for drop in phase.drops)
    for period in phase.cosine_periods:
        if progress < period:
            factor *= (1 + math.cos(math.pi * progress / period)) / 2
            break
        progress -= period
    warmup_steps = max(phase.warmup * phase.steps, 1)
    return factor * min(1.0, (step + 1) / warmup_steps)


def make_optimiser(module: nn.Module, phase: Phase) -> torch.optim.Optimizer:
    """Return the phase's optimiser. Each parameter group keeps its unscheduled learning rate as `full_rate`."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}  # by learning rate and weight decay
    for path, layer in module.named_modules():
        path_parts = path.split(".")
        # torchvision counts a detector's feature pyramid as backbone, though it is not pretrained.
        is_backbone = "backbone" in path_parts and "fpn" not in path_parts
        rate = phase.rate * phase.backbone_share if is_backbone else phase.rate
        for name, parameter in layer.named_parameters(recurse=False):
            if parameter.requires_grad:
                skips_decay = isinstance(layer, _UNDECAYED_LAYERS) or "position_bias" in name
                decay = 0.0 if skips_decay else phase.weight_decay
                groups.setdefault((rate, decay), []).append(parameter)
    parameter_groups = [
        {"params": parameters, "lr": rate, "full_rate": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]
    if isinstance(phase, SgdPhase):
        return torch.optim.SGD(parameter_groups, momentum=phase.momentum)
    return torch.optim.AdamW(parameter_groups, betas=phase.betas, fused=True)
