"""Mask2Former's query decoder, with masked attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.vis.blocks import Mlp, TransformerDecoder
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.pixel_decoder import LEVELS, PixelFeatures
from darkbench_reference.vis.tensors import sine_positions, to_tokens


class QueryDecoder(TransformerDecoder):
    """Learned queries that attend to the pixel decoder's levels in turn, each within its current mask."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        width = architecture.width
        super().__init__(architecture.decoder_layers, width, architecture.heads, architecture.hidden)
        self.query_feat = nn.Embedding(architecture.queries, width)
        self.query_embed = nn.Embedding(architecture.queries, width)
        self.level_embed = nn.Embedding(LEVELS, width)
        self.class_embed = nn.Linear(width, classes + 1)
        self.mask_embed = Mlp(width, width)

    def forward(self, pixels: PixelFeatures) -> Tensor:
        """Return the queries at the start and after each layer, not normed: (layers + 1, frames, queries, width)."""
        values = []
        keys = []
        mask_features = []
        for features, embedding in zip(pixels.levels, self.level_embed.weight, strict=True):
            _, channels, height, width = features.shape
            values.append(to_tokens(features) + embedding)
            keys.append(values[-1] + sine_positions(height, width, channels, features.device))
            # Resizing is linear, so resizing the mask features once is the same as resizing every layer's masks.
            mask_features.append(F.interpolate(pixels.output.detach(), (height, width), mode="bilinear").flatten(2))

        position = self.query_embed.weight
        states = [self.query_feat.weight.expand(len(pixels.output), -1, -1)]
        for index in range(self.depth):
            x = states[-1]
            level = index % LEVELS
            allowed = self._attention_mask(x, mask_features[level])
            states.append(self.run_layer(index, x, x + position, keys[level], values[level], position, allowed))
        return torch.stack(states)

    def _attention_mask(self, x: Tensor, mask_features: Tensor) -> Tensor:
        """Return which pixels lie inside each query's predicted mask, (frames, queries, pixels)."""
        # Not under no_grad: autocast would cache gradient-free copies of these weights and use them for the loss.
        embeddings: Tensor = self.mask_embed(self.decoder_norm(x)).detach()
        inside = embeddings @ mask_features >= 0
        return inside | ~inside.any(-1, keepdim=True)  # a query with an empty mask may attend anywhere
