"""Mask2Former's query decoder, with masked attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.vis.blocks import Decoder, Mlp, sine_positions, tokens
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.pixel_decoder import LEVELS, Pixels


class QueryDecoder(Decoder):
    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__(size.decoder_layers, size.width, size.heads, size.hidden)
        self.query_feat = nn.Embedding(size.queries, size.width)
        self.query_embed = nn.Embedding(size.queries, size.width)
        self.level_embed = nn.Embedding(LEVELS, size.width)
        self.class_embed = nn.Linear(size.width, classes + 1)
        self.mask_embed = Mlp(size.width, size.width)

    def forward(self, pixels: Pixels) -> Tensor:
        """The queries at the start and after each layer, before the norm: (layers + 1, frames, Q, width)."""
        values, keys, coarse_features = [], [], []
        for level, embedding in zip(pixels.levels, self.level_embed.weight, strict=True):
            _, channels, height, width = level.shape
            values.append(tokens(level) + embedding)
            keys.append(values[-1] + sine_positions(height, width, channels, level.device))
            # Resizing is linear, so resizing the features once stands for resizing every layer's masks.
            coarse_features.append(F.interpolate(pixels.output.detach(), (height, width), mode="bilinear").flatten(2))

        position = self.query_embed.weight
        states = [self.query_feat.weight.expand(len(pixels.output), -1, -1)]
        for index in range(self.depth):
            x, turn = states[-1], index % LEVELS
            allowed = self._inside_masks(x, coarse_features[turn])
            states.append(self.layer(index, x, x + position, keys[turn], values[turn], position, allowed))
        return torch.stack(states)

    def _inside_masks(self, x: Tensor, features: Tensor) -> Tensor:
        # Not under no_grad: autocast would keep gradient-free copies of these weights for the loss.
        embeddings: Tensor = self.mask_embed(self.decoder_norm(x)).detach()
        inside = embeddings @ features >= 0
        return inside | ~inside.any(-1, keepdim=True)  # a query with an empty mask may look anywhere
