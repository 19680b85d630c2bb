"""DVIS++ (Zhang et al., 2023), stage 3: the temporal refiner, which makes the model offline."""

import torch
from torch import Tensor, nn

from darkbench_reference.vis.blocks import CrossAttention, FeedForward, Mlp, SelfAttention
from darkbench_reference.vis.config import Architecture
from darkbench_reference.vis.contrastive import ClassBank, part_of_mean
from darkbench_reference.vis.dvis import CONTRAST_WEIGHT, GUIDED_SHARE, Dvis, TrackerOutput
from darkbench_reference.vis.losses import Losses, class_cross_entropy, loss_divisors, matched_masks, point_losses
from darkbench_reference.vis.matching import CLASS_WEIGHT, DICE_WEIGHT, MASK_WEIGHT, NONE, Prediction, hungarian_matches
from darkbench_reference.vis.minvis import Clips, VideoTracks
from darkbench_reference.vis.outline import instance_counts
from darkbench_reference.vis.pixel_decoder import PixelFeatures


class TemporalRefiner(nn.Module):
    """Layers of attention and convolution over time, attention over queries, cross-attention and feed-forward."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.depth = architecture.refiner_layers
        width = 2 * architecture.width
        heads = architecture.heads
        layers = range(self.depth)

        def conv(kernel: int) -> nn.Conv1d:
            return nn.Conv1d(width, width, kernel, padding="same", padding_mode="replicate")

        self.transformer_time_self_attention_layers = nn.ModuleList(SelfAttention(width, heads) for _ in layers)
        self.conv_short_aggregate_layers = nn.ModuleList(nn.Sequential(conv(5), nn.ReLU(), conv(3)) for _ in layers)
        self.conv_norms = nn.ModuleList(nn.LayerNorm(width) for _ in layers)
        self.transformer_obj_self_attention_layers = nn.ModuleList(SelfAttention(width, heads) for _ in layers)
        self.transformer_cross_attention_layers = nn.ModuleList(CrossAttention(width, heads) for _ in layers)
        self.transformer_ffn_layers = nn.ModuleList(FeedForward(width, architecture.hidden) for _ in layers)
        self.decoder_norm = nn.LayerNorm(width)
        self.activation_proj = nn.Linear(width, 1)
        self.class_embed = nn.Linear(width, classes + 1)
        self.mask_embed = Mlp(width, architecture.width)

    def forward(self, x: Tensor, contents: Tensor) -> Tensor:
        """Return every layer's normed output, stacked on a new first axis; in evaluation mode, only the last layer's.

        The tracker's states `x` and the segmenter's queries `contents` are both (videos, frames, queries, 2 * width).
        """
        videos, frames, queries = x.shape[:3]
        contents = contents.flatten(0, 1)
        outputs = []
        for index in range(self.depth):
            x = x.transpose(1, 2).flatten(0, 1)  # (videos * queries, frames, 2 * width)
            x = self.transformer_time_self_attention_layers[index](x)
            x = self.conv_norms[index](x + self.conv_short_aggregate_layers[index](x.mT).mT)
            x = x.unflatten(0, (videos, queries)).transpose(1, 2).flatten(0, 1)  # (videos * frames, queries, 2 * width)
            x = self.transformer_obj_self_attention_layers[index](x)
            x = self.transformer_cross_attention_layers[index](x, x, contents, contents, None)
            x = self.transformer_ffn_layers[index](x).unflatten(0, (videos, frames))
            if self.training or index == self.depth - 1:
                outputs.append(self.decoder_norm(x))
        return torch.stack(outputs)

    def classify(self, refined: Tensor) -> Tensor:
        """Return the (layers, videos, queries, classes + 1) logits of the output's weighted mean over time."""
        frame_weights = self.activation_proj(refined).softmax(2)
        result: Tensor = self.class_embed((frame_weights * refined).sum(2))
        return result


class OfflineDvis(Dvis):
    """Stage 3, the offline model: the temporal refiner on a frozen segmenter and a frozen tracker."""

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__(architecture, classes)
        self.tracker.requires_grad_(False)
        self.refiner = TemporalRefiner(architecture, classes)
        self.bank = ClassBank()
        self.training_memory = self.bank.entries  # a training checkpoint saves this attribute beside the weights

    def mask_features(self, pixels: PixelFeatures) -> Tensor:
        """Return the segmenter's mask features: the refiner does not use the tracker's projection of them."""
        return pixels.output

    def losses(self, clips: Clips, progress: float) -> Losses:
        """Return Mask2Former's losses on whole tracks, and the contrastive loss of the refiner's last layer."""
        length = clips.length
        segmented = self.segment(clips.images)
        tracked = self.track_clips(segmented.states[-1], length, noise=0.0)
        contents = self.tracker_input(segmented.states[-1]).contents
        refined = self.refiner(tracked.states[-1].unflatten(0, (-1, length)), contents.unflatten(0, (-1, length)))
        logits = self.refiner.classify(refined)
        labels = clips.targets.labels[::length]  # (clips, instances)
        prediction = Prediction(
            logits.repeat_interleave(length, dim=1),
            self.refiner.mask_embed(refined).flatten(1, 2),
            segmented.pixels.output,
        )

        prediction_to_match = prediction
        if progress < GUIDED_SHARE:
            prediction_to_match = self._tracker_prediction(tracked, segmented.pixels, length)
        matches = hungarian_matches(prediction_to_match, clips.targets, self.architecture.points, span=length)
        matches = matches.expand(len(refined), -1, -1)  # (layers, clips, instances)

        bce, dice = self._track_mask_losses(prediction, clips, matches)
        class_divisor, mask_divisor = loss_divisors(instance_counts(clips.batch)[:, 0], logits)
        most_matches = self.architecture.queries
        batch_items = sum(self.bank.item_count(length, outline.labels[:most_matches]) for outline in clips.batch)
        contrastive_losses = []
        for clip_refined, queries, clip_labels in zip(refined[-1], matches[-1], labels, strict=True):
            is_matched = queries != NONE
            contrastive_losses += self.bank.losses(clip_refined, queries[is_matched], clip_labels[is_matched])
        return {
            "class": CLASS_WEIGHT * class_cross_entropy(logits, labels, matches).sum() / class_divisor,
            "mask": MASK_WEIGHT * bce.sum() / mask_divisor,
            "dice": DICE_WEIGHT * dice.sum() / mask_divisor,
            "contrast": CONTRAST_WEIGHT * part_of_mean(contrastive_losses, batch_items, refined),
        }

    def _tracker_prediction(self, tracked: TrackerOutput, pixels: PixelFeatures, clip_length: int) -> Prediction:
        """Return the prediction of the tracker's last layer, with the class logits averaged over each clip."""
        logits, embeddings = self.tracker.heads(tracked.states[-1:], tracked.references)
        averaged = logits.unflatten(1, (-1, clip_length)).mean(2).repeat_interleave(clip_length, dim=1)
        return Prediction(averaged, embeddings, super().mask_features(pixels))

    def _track_mask_losses(self, prediction: Prediction, clips: Clips, matches: Tensor) -> tuple[Tensor, Tensor]:
        """Return the BCE and Dice losses, each (tracks, layers), with a track's frames stacked into one tall mask."""
        length = clips.length
        clip, slot = torch.nonzero(matches[0] != NONE, as_tuple=True)
        logits = matched_masks(prediction, matches.repeat_interleave(length, dim=1)).unflatten(0, (-1, length))
        tall_logits = logits[clip, :, slot].transpose(1, 2).flatten(2, 3)  # (tracks, layers, length * H / 4, W / 4)
        tall_masks = clips.targets.masks.unflatten(0, (-1, length))[clip, :, slot].flatten(1, 2)
        return point_losses(tall_logits, tall_masks, self.architecture.points * length)

    def associate(self, states: Tensor) -> VideoTracks:
        """Return the tracks, refined over the whole video. A score is the refiner's or the tracker's, if greater."""
        tracker_states, online_tracks = self.track_video(states)
        refined = self.refiner(tracker_states[None], self.tracker_input(states).contents[None])
        scores = self.refiner.classify(refined)[-1, 0].float().softmax(-1)[:, :-1]
        return VideoTracks(torch.maximum(scores, online_tracks.scores), self.refiner.mask_embed(refined[-1, 0]))
