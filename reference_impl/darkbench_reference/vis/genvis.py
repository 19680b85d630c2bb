"""Online GenVIS (Heo et al., CVPR 2023): video queries carried from frame to frame, with a memory."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.vis.blocks import Decoder, FeedForward, Mlp, SelfAttention, dot_products
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.losses import (
    NONE,
    Losses,
    Prediction,
    Targets,
    match_costs,
    match_on_arrival,
    of_matches,
    set_losses,
)
from darkbench_reference.vis.minvis import Association, Clips, MinVis
from darkbench_reference.vis.outline import visible_counts
from darkbench_reference.vis.pixel_decoder import Pixels

SIMILARITY_WEIGHT = 0.5
_SHORT_VIDEO = 64  # frames


class VideoQueries(Decoder):
    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__(size.object_decoder_layers, size.width, size.heads, size.hidden)
        width, layers = size.width, range(size.object_encoder_layers)
        self.input_proj_dec = nn.Linear(width, width)
        self.enc_self_attn = nn.ModuleList(SelfAttention(width, size.heads) for _ in layers)
        self.enc_ffn = nn.ModuleList(FeedForward(width, size.hidden) for _ in layers)
        self.query_feat = nn.Embedding(size.video_queries, width)
        self.query_embed = nn.Embedding(size.video_queries, width)
        self.fq_pos = nn.Embedding(size.queries, width)
        self.vita_mask_features = nn.Conv2d(width, width, 1)
        self.class_embed, self.mask_embed = nn.Linear(width, classes + 1), Mlp(width, width)
        self.sim_embed_frame, self.sim_embed_clip = nn.Linear(width, width), nn.Linear(width, width)
        self.pre_query_embed_k, self.pre_query_embed_v = nn.Linear(width, width), nn.Linear(width, width)
        self.pre_memory_embed_k, self.pre_memory_embed_v = nn.Linear(width, width), nn.Linear(width, width)

    def encode(self, frame_queries: Tensor) -> Tensor:
        x: Tensor = self.input_proj_dec(frame_queries)
        for attend, feed in zip(self.enc_self_attn, self.enc_ffn, strict=True):
            x = feed(attend(x))
        return x

    def recall(self, state: Tensor, memory: Tensor, filled: int) -> Tensor:
        """Each query reads its own history alone, and the product is not scaled."""
        keys, values = memory.chunk(2, dim=-1)
        logits = self.pre_query_embed_k(state)[:, :, None] @ keys.mT
        unused = torch.arange(memory.shape[2], device=memory.device) >= filled
        result: Tensor = (logits.masked_fill(unused, -torch.inf).softmax(-1) @ values)[:, :, 0]
        return result

    def follow(self, encoded: Iterable[Tensor]) -> Iterator[Tensor]:
        """For each frame's (videos, Q, width) objects, every layer's normed video queries."""
        position = self.query_embed.weight
        state: Tensor | None = None
        memory: Tensor | None = None  # (videos, queries, past frames, key and value)
        for frame, objects in enumerate(encoded):
            if state is None:
                state = self.query_feat.weight.expand(len(objects), -1, -1)
            recalled = 0.0 if memory is None else self.recall(state, memory, frame)
            x = state + self.pre_query_embed_v(state) + recalled
            key, outputs = objects + self.fq_pos.weight, []
            for index in range(self.depth):
                x = self.layer(index, x, x + position, key, objects, position)
                outputs.append(self.decoder_norm(x))
            entry = torch.cat([self.pre_memory_embed_k(outputs[-1]), self.pre_memory_embed_v(outputs[-1])], dim=-1)
            state, memory = x, _remembered(memory, entry[:, :, None], frame)
            yield torch.stack(outputs)


def _remembered(memory: Tensor | None, entry: Tensor, frame: int) -> Tensor:
    """On a long video the memory doubles when full: a new size in every frame would cost gigabytes of dead buffers."""
    if memory is None:
        return entry
    if torch.is_grad_enabled() or frame < _SHORT_VIDEO:
        return torch.cat([memory, entry], dim=2)
    if frame == memory.shape[2]:
        memory = torch.cat([memory, torch.zeros_like(memory)], dim=2)
    memory[:, :, frame] = entry[:, :, 0]
    return memory


class GenVis(MinVis):
    rescores_by_mask = True

    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__(size, classes)
        self.vita_module = VideoQueries(size, classes)

    def mask_features(self, pixels: Pixels) -> Tensor:
        result: Tensor = self.vita_module.vita_mask_features(pixels.fused)
        return result

    def losses(self, clips: Clips, progress: float) -> Losses:
        module, copies, length = self.vita_module, self.size.frame_query_layers, clips.length
        segmented, targets = self.segment(clips.images), clips.targets.visible()
        counts = visible_counts(clips.batch)
        losses, frame_matches = self.segmenter_losses(segmented, clips, targets, counts)

        # The last few segmenter layers are independent copies of the batch.
        objects = module.encode(self.normed(segmented.states[-copies:]).flatten(0, 1))
        queries = torch.stack(list(module.follow(objects.unflatten(0, (-1, length)).unbind(1))), dim=2)
        # From here on each (decoder layer, copy) is one layer of the standard loss, so copies are averaged.
        queries = queries.view(module.depth * copies, len(clips.images), *queries.shape[-2:])
        prediction = Prediction(
            module.class_embed(queries), module.mask_embed(queries), self.mask_features(segmented.pixels)
        )
        matches = _persistent_matches(prediction, targets, length, self.size.points)
        for name, value in set_losses(prediction, targets, matches, self.size.points, counts, steps=length).items():
            losses[f"video_{name}"] = value / copies

        objects = objects.unflatten(0, (copies, -1))
        matched = counts.clip(max=self.size.queries) + counts.clip(max=self.size.video_queries)
        losses["similarity"] = SIMILARITY_WEIGHT * _similarity_loss(
            module.sim_embed_frame(of_matches(objects, frame_matches[-copies:])),
            module.sim_embed_clip(of_matches(queries[-copies:], matches[-copies:])),
            torch.cat([frame_matches[-copies:], matches[-copies:]], dim=-1) != NONE,
            torch.tensor(copies * (matched**2).sum(0), device=queries.device),
        )
        return losses

    def associate(self, states: Tensor) -> Association:
        module = self.vita_module
        objects = (module.encode(self.normed(frame[None])) for frame in states)
        queries = torch.stack([layers[-1, 0] for layers in module.follow(objects)])
        scores = module.class_embed(queries).float().softmax(-1)[..., :-1].amax(0)
        return Association(scores, module.mask_embed(queries))


def _persistent_matches(prediction: Prediction, targets: Targets, length: int, points: int) -> Tensor:
    """The unified video label assignment: an instance keeps the query that it got on arrival."""
    costs = match_costs(prediction, targets, points)
    visible = (targets.labels != NONE).cpu().numpy()
    matches = np.full((len(costs), *visible.shape), NONE)
    for start in range(0, len(visible), length):
        clip = slice(start, start + length)
        for layer in range(len(costs)):
            owners = match_on_arrival(costs[layer, clip], visible[clip], reuse_absent=True)
            matches[layer, clip] = np.where(visible[clip], owners, NONE)
    return torch.from_numpy(matches).to(targets.labels.device)


def _similarity_loss(of_frame: Tensor, of_video: Tensor, present: Tensor, pairs: Tensor) -> Tensor:
    """BCE over all pairs of one copy and frame, true for one identity; a mean a step, summed over steps.

    `pairs` holds the whole batch's number of pairs in each step.
    """
    both = torch.cat([of_frame, of_video], dim=2)
    logits = dot_products(both, both)
    same = torch.eye(of_frame.shape[2], device=both.device).repeat(2, 2).expand_as(logits)
    counted = present[..., None] & present[..., None, :]
    errors = F.binary_cross_entropy_with_logits(logits, same, reduction="none") * counted
    totals = errors.sum((0, 2, 3)).view(-1, len(pairs)).sum(0)
    return (totals / pairs.clamp(min=1)).sum()
