"""The post-norm transformer blocks that the segmenter and every tracker share. Inputs are (batch, tokens, width)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.vis.tensors import without_autocast


def init_xavier(module: nn.Module) -> None:
    """Initialise every weight matrix of the module with Xavier-uniform values."""
    for parameter in module.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)


def _scaled_dot_product_attention(q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None) -> Tensor:
    if q.device.type != "cpu":
        return F.scaled_dot_product_attention(q, k, v, allowed)
    # On a CPU, the fused kernel is several times slower in bfloat16 than in float32 for heads this narrow.
    with without_autocast(q):
        return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), allowed)


class Attention(nn.Module):
    """Multi-head attention with nn.MultiheadAttention's parameters. Its mask is not copied for each head."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.in_proj_weight = nn.Parameter(torch.empty(3 * width, width))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * width))
        self.out_proj = nn.Linear(width, width)
        nn.init.zeros_(self.out_proj.bias)
        init_xavier(self)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None = None) -> Tensor:
        """Return the output for each query. `allowed` is (batch, queries, keys), true where a query may attend."""
        weights = self.in_proj_weight.chunk(3)
        biases = self.in_proj_bias.chunk(3)
        q = self._split_heads(F.linear(query, weights[0], biases[0]))
        k = self._split_heads(F.linear(key, weights[1], biases[1]))
        v = self._split_heads(F.linear(value, weights[2], biases[2]))
        attended = _scaled_dot_product_attention(q, k, v, None if allowed is None else allowed[:, None])
        result: Tensor = self.out_proj(attended.transpose(1, 2).flatten(2))
        return result

    def _split_heads(self, x: Tensor) -> Tensor:
        """Return (batch, tokens, width) as (batch, heads, tokens, width / heads)."""
        return torch.unflatten(x, -1, (self.heads, -1)).transpose(1, 2)


class SelfAttention(nn.Module):
    """Self-attention, then a residual connection and a layer norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.self_attn = Attention(width, heads)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, position: Tensor | None = None) -> Tensor:
        """Return LayerNorm(x + Attention(x + position, x + position, x))."""
        with_position = x if position is None else x + position
        result: Tensor = self.norm(x + self.self_attn(with_position, with_position, x))
        return result


class CrossAttention(nn.Module):
    """Cross-attention, then a residual connection and a layer norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.multihead_attn = Attention(width, heads)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None) -> Tensor:
        """Return LayerNorm(x + Attention(query, key, value))."""
        # `x` and `query` are separate because the query of DVIS++'s tracker is not its residual.
        result: Tensor = self.norm(x + self.multihead_attn(query, key, value, allowed))
        return result


class FeedForward(nn.Module):
    """Two linear layers, then a residual connection and a layer norm."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.linear1 = nn.Linear(width, hidden)
        self.linear2 = nn.Linear(hidden, width)
        self.norm = nn.LayerNorm(width)
        init_xavier(self)

    def forward(self, x: Tensor) -> Tensor:
        """Return LayerNorm(x + Linear(ReLU(Linear(x))))."""
        result: Tensor = self.norm(x + self.linear2(self.linear1(x).relu()))
        return result


class Mlp(nn.Module):
    """Three linear layers with ReLU between them."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, outputs)])

    def forward(self, x: Tensor) -> Tensor:
        """Return (..., outputs) for (..., width)."""
        x = self.layers[0](x).relu()
        x = self.layers[1](x).relu()
        result: Tensor = self.layers[2](x)
        return result


class TransformerDecoder(nn.Module):
    """Layers of cross-attention, self-attention and feed-forward, and a norm for their outputs.

    It is the base of Mask2Former's query decoder, GenVIS's object decoder and DVIS++'s tracker.
    """

    def __init__(self, layers: int, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.depth = layers
        self.transformer_cross_attention_layers = nn.ModuleList(CrossAttention(width, heads) for _ in range(layers))
        self.transformer_self_attention_layers = nn.ModuleList(SelfAttention(width, heads) for _ in range(layers))
        self.transformer_ffn_layers = nn.ModuleList(FeedForward(width, hidden) for _ in range(layers))
        self.decoder_norm = nn.LayerNorm(width)

    def run_layer(
        self,
        index: int,
        x: Tensor,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        position: Tensor | None = None,
        allowed: Tensor | None = None,
    ) -> Tensor:
        """Return `x` after layer `index`. `position` is for its self-attention, the rest for its cross-attention."""
        x = self.transformer_cross_attention_layers[index](x, query, key, value, allowed)
        x = self.transformer_self_attention_layers[index](x, position)
        result: Tensor = self.transformer_ffn_layers[index](x)
        return result
