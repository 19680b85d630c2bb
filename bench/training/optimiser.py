"""A phase's optimiser, and its rate at each step."""

import math

import torch
from torch import nn

from darkbench_adapters.phases import Phase, SgdPhase

_NORMS = (nn.LayerNorm, nn.GroupNorm, nn.modules.batchnorm._BatchNorm, nn.Embedding)


def rate_factor(phase: Phase, step: int) -> float:
    progress = step / phase.steps
    factor = 0.1 ** sum(progress >= drop for drop in phase.drops)
    for period in phase.cosine_periods:
        if progress < period:
            factor *= (1 + math.cos(math.pi * progress / period)) / 2
            break
        progress -= period
    return factor * min(1.0, (step + 1) / max(phase.warmup * phase.steps, 1))


def make_optimiser(module: nn.Module, phase: Phase) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for path, owner in module.named_modules():
        for name, parameter in owner.named_parameters(recurse=False):
            if parameter.requires_grad:
                # torchvision counts a detector's new feature pyramid as backbone.
                pretrained = {"backbone", "fpn"}.intersection(path.split(".")) == {"backbone"}
                rate = phase.rate * (phase.backbone_share if pretrained else 1)
                decay = 0.0 if isinstance(owner, _NORMS) or "position_bias" in name else phase.weight_decay
                groups.setdefault((rate, decay), []).append(parameter)
    settings = [
        {"params": params, "lr": rate, "full_rate": rate, "weight_decay": decay}
        for (rate, decay), params in groups.items()
    ]
    if isinstance(phase, SgdPhase):
        return torch.optim.SGD(settings, momentum=phase.momentum)
    return torch.optim.AdamW(settings, betas=phase.betas, fused=True)
