"""DVIS++ stage 3: the temporal refiner, which makes the model offline."""

import torch
from torch import Tensor, nn

from darkbench_reference.vis.blocks import CrossAttention, FeedForward, Mlp, SelfAttention
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.contrastive import ClassBank, part_of_mean
from darkbench_reference.vis.dvis import CONTRAST_WEIGHT, Dvis
from darkbench_reference.vis.losses import (
    CLASS_WEIGHT,
    DICE_WEIGHT,
    MASK_WEIGHT,
    NONE,
    Losses,
    Prediction,
    class_entropy,
    divisors,
    match_costs,
    match_frames,
    matched_masks,
    point_losses,
)
from darkbench_reference.vis.minvis import Association, Clips
from darkbench_reference.vis.outline import instance_counts
from darkbench_reference.vis.pixel_decoder import Pixels


class Refiner(nn.Module):
    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__()
        width, heads, layers = 2 * size.width, size.heads, range(size.refiner_layers)

        def conv(kernel: int) -> nn.Conv1d:
            return nn.Conv1d(width, width, kernel, padding="same", padding_mode="replicate")

        self.transformer_time_self_attention_layers = nn.ModuleList(SelfAttention(width, heads) for _ in layers)
        self.conv_short_aggregate_layers = nn.ModuleList(nn.Sequential(conv(5), nn.ReLU(), conv(3)) for _ in layers)
        self.conv_norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.transformer_obj_self_attention_layers = nn.ModuleList(SelfAttention(width, heads) for _ in layers)
        self.transformer_cross_attention_layers = nn.ModuleList(CrossAttention(width, heads) for _ in layers)
        self.transformer_ffn_layers = nn.ModuleList(FeedForward(width, size.hidden) for _ in layers)
        self.decoder_norm, self.activation_proj = nn.LayerNorm(width), nn.Linear(width, 1)
        self.class_embed, self.mask_embed = nn.Linear(width, classes + 1), Mlp(width, size.width)

    def forward(self, x: Tensor, contents: Tensor) -> Tensor:
        """From (videos, frames, Q, width) tracks to every layer's normed output, or only the last in eval mode."""
        videos, frames, queries = x.shape[:3]
        contents, outputs = contents.flatten(0, 1), []
        for index in range(len(self.conv_norms)):
            x = self.transformer_time_self_attention_layers[index](x.transpose(1, 2).flatten(0, 1))
            x = self.conv_norms[index](x + self.conv_short_aggregate_layers[index](x.mT).mT)
            x = x.unflatten(0, (videos, queries)).transpose(1, 2).flatten(0, 1)
            x = self.transformer_obj_self_attention_layers[index](x)
            x = self.transformer_cross_attention_layers[index](x, x, contents, contents, None)
            x = self.transformer_ffn_layers[index](x).unflatten(0, (videos, frames))
            if self.training or index == len(self.conv_norms) - 1:
                outputs.append(self.decoder_norm(x))
        return torch.stack(outputs)

    def classify(self, refined: Tensor) -> Tensor:
        result: Tensor = self.class_embed((self.activation_proj(refined).softmax(2) * refined).sum(2))
        return result


class OfflineDvis(Dvis):
    def __init__(self, size: Architecture, classes: int) -> None:
        super().__init__(size, classes)
        self.tracker.requires_grad_(False)
        self.refiner, self.bank = Refiner(size, classes), ClassBank()
        self.training_memory = self.bank.entries  # which a checkpoint must hold

    def mask_features(self, pixels: Pixels) -> Tensor:
        return pixels.output

    def losses(self, clips: Clips, progress: float) -> Losses:
        segmented, length, points = self.segment(clips.images), clips.length, self.size.points
        tracked = self.track_clips(segmented.states[-1], length, noise=0.0)
        contents = self.tracker_inputs(segmented.states[-1])[1]
        refined = self.refiner(tracked.outputs[-1].unflatten(0, (-1, length)), contents.unflatten(0, (-1, length)))
        logits, labels = self.refiner.classify(refined), clips.targets.labels[::length]
        prediction = Prediction(
            logits.repeat_interleave(length, dim=1),
            self.refiner.mask_embed(refined).flatten(1, 2),
            segmented.pixels.output,
        )
        guide = prediction
        if progress < 0.5:
            online, embeddings = self.tracker.heads(tracked.outputs[-1:], tracked.references)
            averaged = online.unflatten(1, (-1, length)).mean(2).repeat_interleave(length, dim=1)
            guide = Prediction(averaged, embeddings, super().mask_features(segmented.pixels))
        found = match_frames(match_costs(guide, clips.targets, points, span=length), labels)
        matches = torch.from_numpy(found).to(labels.device).expand(len(refined), -1, -1)

        # A track's frames are stacked into one tall mask.
        clip, slot = torch.nonzero(matches[0] != NONE, as_tuple=True)
        masks = matched_masks(prediction, matches.repeat_interleave(length, dim=1)).unflatten(0, (-1, length))
        truth = clips.targets.masks.unflatten(0, (-1, length))[clip, :, slot].flatten(1, 2)
        bce, dice = point_losses(masks[clip, :, slot].transpose(1, 2).flatten(2, 3), truth, points * length)
        class_divisor, mask_divisor = divisors(instance_counts(clips.batch)[:, 0], logits)
        count = sum(self.bank.item_count(length, outline.labels[: self.size.queries]) for outline in clips.batch)
        items = [
            item
            for queries, owners, names in zip(refined[-1], matches[-1], labels, strict=True)
            for item in self.bank.items(queries, owners[owners != NONE], names[owners != NONE])
        ]
        return {
            "class": CLASS_WEIGHT * class_entropy(logits, labels, matches).sum() / class_divisor,
            "mask": MASK_WEIGHT * bce.sum() / mask_divisor,
            "dice": DICE_WEIGHT * dice.sum() / mask_divisor,
            "contrast": CONTRAST_WEIGHT * part_of_mean(items, count, refined),
        }

    def associate(self, states: Tensor) -> Association:
        outputs, online_scores, _ = self.track_video(states)
        refined = self.refiner(outputs[None], self.tracker_inputs(states)[1][None])
        scores = self.refiner.classify(refined)[-1, 0].float().softmax(-1)[:, :-1]
        return Association(torch.maximum(scores, online_scores), self.refiner.mask_embed(refined[-1, 0]))
