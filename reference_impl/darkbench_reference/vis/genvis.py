"""Online GenVIS (Heo et al., CVPR 2023): video queries that are carried from frame to frame, with a memory."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from darkbench_reference.vis.blocks import FeedForward, Mlp, SelfAttention, TransformerDecoder
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.losses import Losses, mask2former_losses
from darkbench_reference.vis.matching import NONE, Prediction, Targets, clip_matches, select_queries
from darkbench_reference.vis.minvis import Clips, MinVis, VideoTracks
from darkbench_reference.vis.outline import visible_counts
from darkbench_reference.vis.pixel_decoder import PixelFeatures
from darkbench_reference.vis.tensors import dot_products

SIMILARITY_WEIGHT = 0.5
_PREALLOCATE_AFTER = 64  # frames


class VitaModule(TransformerDecoder):
    """VITA's object encoder and object decoder, with GenVIS's memory of each video query's past."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        width = architecture.width
        super().__init__(architecture.object_decoder_layers, width, architecture.heads, architecture.hidden)
        encoder_layers = range(architecture.object_encoder_layers)
        self.input_proj_dec = nn.Linear(width, width)
        self.enc_self_attn = nn.ModuleList(SelfAttention(width, architecture.heads) for _ in encoder_layers)
        self.enc_ffn = nn.ModuleList(FeedForward(width, architecture.hidden) for _ in encoder_layers)
        self.query_feat = nn.Embedding(architecture.video_queries, width)
        self.query_embed = nn.Embedding(architecture.video_queries, width)
        self.fq_pos = nn.Embedding(architecture.queries, width)  # the position of each frame query
        self.vita_mask_features = nn.Conv2d(width, width, 1)
        self.class_embed = nn.Linear(width, classes + 1)
        self.mask_embed = Mlp(width, width)
        # For the similarity loss.
        self.sim_embed_frame = nn.Linear(width, width)
        self.sim_embed_clip = nn.Linear(width, width)
        # For reading and writing the memory.
        self.pre_query_embed_k = nn.Linear(width, width)
        self.pre_query_embed_v = nn.Linear(width, width)
        self.pre_memory_embed_k = nn.Linear(width, width)
        self.pre_memory_embed_v = nn.Linear(width, width)

    def encode(self, frame_queries: Tensor) -> Tensor:
        """Return the object tokens: (frames, queries, width) frame queries after the object encoder."""
        x: Tensor = self.input_proj_dec(frame_queries)
        for self_attention, feed_forward in zip(self.enc_self_attn, self.enc_ffn, strict=True):
            x = feed_forward(self_attention(x))
        return x

    def read_memory(self, state: Tensor, memory: Tensor, past_frames: int) -> Tensor:
        """Return each video query's attention over its own past, in the shape of `state`.

        `state` is (videos, video queries, width). `memory` is (videos, video queries, capacity, 2 * width), keys then
        values, of which the first `past_frames` entries are filled.
        """
        keys, values = memory.chunk(2, dim=-1)
        logits = self.pre_query_embed_k(state)[:, :, None] @ keys.mT  # not scaled, as in the authors' code
        unfilled = torch.arange(memory.shape[2], device=memory.device) >= past_frames
        result: Tensor = (logits.masked_fill(unfilled, -torch.inf).softmax(-1) @ values)[:, :, 0]
        return result

    def decode(self, frames: Iterable[Tensor]) -> Iterator[Tensor]:
        """Yield every layer's normed video queries, (layers, videos, video queries, width), for each frame in turn.

        Each of `frames` holds (videos, queries, width) object tokens.
        """
        position = self.query_embed.weight
        state: Tensor | None = None  # the instance prototypes: the previous frame's queries, before the norm
        memory: Tensor | None = None
        for frame, objects in enumerate(frames):
            if state is None:
                state = self.query_feat.weight.expand(len(objects), -1, -1)
            history = 0.0 if memory is None else self.read_memory(state, memory, frame)
            x = state + self.pre_query_embed_v(state) + history
            keys = objects + self.fq_pos.weight
            outputs = []
            for index in range(self.depth):
                x = self.run_layer(index, x, x + position, keys, objects, position)
                outputs.append(self.decoder_norm(x))
            entry = torch.cat([self.pre_memory_embed_k(outputs[-1]), self.pre_memory_embed_v(outputs[-1])], dim=-1)
            memory = _append_to_memory(memory, entry[:, :, None], frame)
            state = x
            yield torch.stack(outputs)


def _append_to_memory(memory: Tensor | None, entry: Tensor, frame: int) -> Tensor:
    """Return the memory with a (videos, video queries, 1, 2 * width) entry at index `frame`."""
    if memory is None:
        return entry
    if torch.is_grad_enabled() or frame < _PREALLOCATE_AFTER:
        return torch.cat([memory, entry], dim=2)
    # On a long video the memory doubles when full: a new size in every frame would leave gigabytes of dead buffers.
    if frame == memory.shape[2]:
        memory = torch.cat([memory, torch.zeros_like(memory)], dim=2)
    memory[:, :, frame] = entry[:, :, 0]
    return memory


class GenVis(MinVis):
    """The segmenter, followed by video queries that read its frame queries one frame at a time."""

    rescores_by_mask = True

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__(architecture, classes)
        self.vita_module = VitaModule(architecture, classes)

    def mask_features(self, pixels: PixelFeatures) -> Tensor:
        """Return the video queries' mask features, a second projection of the pixel decoder's last map."""
        result: Tensor = self.vita_module.vita_mask_features(pixels.fused)
        return result

    def losses(self, clips: Clips, progress: float) -> Losses:
        """Return the segmenter's losses, the same losses on the video queries, and the similarity loss."""
        vita = self.vita_module
        points = self.architecture.points
        segmented = self.segment(clips.images)
        targets = clips.targets.visible()
        counts = visible_counts(clips.batch)
        losses, frame_matches = self.segmenter_losses(segmented, clips, targets, counts)

        # The frame queries of the segmenter's last few layers are treated as independent copies of the batch.
        copies = self.architecture.frame_query_layers
        objects = vita.encode(self.normed(segmented.states[-copies:]).flatten(0, 1))
        objects_by_time = objects.unflatten(0, (-1, clips.length)).unbind(1)
        # (decoder layers, copies * clips, length, video queries, width)
        queries = torch.stack(list(vita.decode(objects_by_time)), dim=2)
        # Each pair of decoder layer and copy becomes one layer of the loss, which is then averaged over the copies.
        queries = queries.view(vita.depth * copies, len(clips.images), *queries.shape[-2:])
        prediction = Prediction(
            vita.class_embed(queries), vita.mask_embed(queries), self.mask_features(segmented.pixels)
        )
        matches = _unified_label_assignment(prediction, targets, clips.length, points)
        video_losses = mask2former_losses(prediction, targets, matches, points, counts, time_steps=clips.length)
        for name, value in video_losses.items():
            losses[f"video_{name}"] = value / copies

        # The similarity loss takes the last decoder layer only.
        objects = objects.unflatten(0, (copies, -1))
        matched = counts.clip(max=self.architecture.queries) + counts.clip(max=self.architecture.video_queries)
        losses["similarity"] = SIMILARITY_WEIGHT * _similarity_loss(
            frame_embeddings=vita.sim_embed_frame(select_queries(objects, frame_matches[-copies:])),
            video_embeddings=vita.sim_embed_clip(select_queries(queries[-copies:], matches[-copies:])),
            is_matched=torch.cat([frame_matches[-copies:], matches[-copies:]], dim=-1) != NONE,
            pair_counts=torch.tensor(copies * (matched**2).sum(0), device=queries.device),
        )
        return losses

    def associate(self, states: Tensor) -> VideoTracks:
        """Return one track for each video query. A class's score is its greatest probability in any frame."""
        vita = self.vita_module
        objects = (vita.encode(self.normed(frame[None])) for frame in states)
        queries = torch.stack([layers[-1, 0] for layers in vita.decode(objects)])  # (frames, video queries, width)
        scores = vita.class_embed(queries).float().softmax(-1)[..., :-1].amax(0)
        return VideoTracks(scores, vita.mask_embed(queries))


def _unified_label_assignment(prediction: Prediction, targets: Targets, clip_length: int, points: int) -> Tensor:
    """Return GenVIS's matches, (layers, frames, instances).

    An instance keeps the query that it got in its first visible frame, and has NONE in frames where it is hidden.
    """
    matches = clip_matches(prediction, targets, clip_length, points, reuse_absent=True)
    return matches.repeat_interleave(clip_length, dim=1).where(targets.labels != NONE, NONE)


def _similarity_loss(
    frame_embeddings: Tensor, video_embeddings: Tensor, is_matched: Tensor, pair_counts: Tensor
) -> Tensor:
    """Return the BCE of the dot products of all matched queries in a frame, where pairs of one instance are true.

    The loss is averaged within each time step and summed over time steps.

    frame_embeddings, video_embeddings: (copies, frames, instances, width), of each instance's two queries
    is_matched:  (copies, frames, 2 * instances), for the frame queries and then the video queries
    pair_counts: (time steps,), the number of pairs in the whole batch
    """
    embeddings = torch.cat([frame_embeddings, video_embeddings], dim=2)
    logits = dot_products(embeddings, embeddings)
    same_instance = torch.eye(frame_embeddings.shape[2], device=embeddings.device).repeat(2, 2).expand_as(logits)
    both_matched = is_matched[..., None] & is_matched[..., None, :]
    errors = F.binary_cross_entropy_with_logits(logits, same_instance, reduction="none") * both_matched
    totals = errors.sum((0, 2, 3)).view(-1, len(pair_counts)).sum(0)
    return (totals / pair_counts.clamp(min=1)).sum()
