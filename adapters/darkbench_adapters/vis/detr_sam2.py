"""A segmenter that needs no training: DETR detects objects every few frames, and SAM 2 tracks their masks."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from darkbench_adapters.protocols import Frame, FramesFrom, Track
from darkbench_adapters.weights import pretrained

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_DETR = pretrained.DETR
_SAM2 = "facebook/sam2.1-hiera-tiny"
_DETR_LONGEST_SIDE = 1333
_MEMORY_FRAMES = 16  # how far SAM 2 looks back
_SAME_OBJECT_IOU = 0.5  # a detection whose box overlaps a tracked object's this much is that object
_BOX_CORNER_LABELS = [2, 3]  # SAM's labels for the two points of a box prompt

Box = list[float]  # left, top, right and bottom, as fractions of the frame


class _Detection(NamedTuple):
    """One object that DETR found in a frame."""

    score: float
    label: int
    box: Box


@dataclass
class _TrackedObject:
    """An object that SAM 2 is tracking, or was."""

    label: int
    scores: list[float]  # DETR's, in each frame that it ran on while the object was tracked; 0 where it missed it
    masks: list[str | None]  # one for each frame of the video so far
    box: Box  # of the latest mask; at first, of the detection
    session: Any = None  # SAM 2's state for this object, while it is tracked


class DetrSam2(Struct, frozen=True):
    """COCO-trained DETR, whose boxes prompt SAM 2. A track's score is the mean of DETR's scores for it."""

    kind: ClassVar[str] = "detect-then-track"
    version: ClassVar[int] = 2
    needs: ClassVar[tuple[str, ...]] = (_DETR, _SAM2)
    detector_side: int = 800  # the short side of DETR's input
    tracker_side: int = 1024  # the side of SAM 2's square input
    interval: int = 8  # DETR runs on one frame in this many
    least_score: float = 0.5  # of a detection that starts a track
    at_once: int = 100  # objects tracked at one time; each costs a pass of SAM 2's memory attention
    labels: dict[int, int] | None = None  # COCO's ids to the labels to answer with; other classes are not tracked

    def relabelled(self, labels: Mapping[int, int]) -> DetrSam2:
        """Return a copy that tracks only these COCO classes, and answers with the labels that they map to."""
        return replace(self, labels=dict(labels))

    def class_names(self) -> list[str]:
        """Return the names of DETR's classes, indexed by COCO id."""
        names = json.loads((pretrained.hub_folder(_DETR) / "config.json").read_bytes())["id2label"]
        return [names[str(number)] for number in range(len(names))]

    def build(self, classes: int) -> Module:
        """Return a ModuleDict of the pretrained `detector` and `tracker`. `classes` is ignored."""
        from torch import nn
        from transformers import DetrForObjectDetection, Sam2VideoConfig, Sam2VideoModel

        pretrained.quiet_transformers()
        sam2_folder = pretrained.hub_folder(_SAM2)
        side = self.tracker_side
        config: Any = Sam2VideoConfig.from_pretrained(sam2_folder)
        config.image_size = side
        config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
        config.memory_attention_rope_feat_sizes = [side // 16] * 2
        detector = DetrForObjectDetection.from_pretrained(pretrained.hub_folder(_DETR))
        tracker = Sam2VideoModel.from_pretrained(sam2_folder, config=config)
        _keep_in_float32(detector)
        _keep_in_float32(tracker.prompt_encoder.shared_embedding)  # which encodes a box's corners for SAM 2
        return nn.ModuleDict({"detector": detector, "tracker": tracker})

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        """Return the video's best `keep` tracks, with masks of `size` (height, width)."""
        tracker = module["tracker"]
        objects: list[_TrackedObject] = []
        active: list[_TrackedObject] = []  # those of the objects that are still tracked
        for index, frame in enumerate(frames(0)):
            if index % self.interval == 0:
                active = _drop_lost(active)
                new_objects = self._match_detections(self._detect(module["detector"], frame), active, index)
                for tracked in new_objects[: min(self.at_once, keep) - len(active)]:
                    tracked.session = self._start_session(tracked.box, index, size, tracker.device)
                    active.append(tracked)
                    objects.append(tracked)
            for tracked in objects:
                tracked.masks.append(None)
            image = _preprocess(frame, (self.tracker_side, self.tracker_side), tracker.device)
            _track_frame(tracker, active, index, image, size)
        tracks = [
            Track(tracked.label, sum(tracked.scores) / len(tracked.scores), tracked.masks)
            for tracked in objects
            if any(tracked.masks)
        ]
        return sorted(tracks, key=lambda track: -track.score)[:keep]

    def _detect(self, detector: Any, frame: Frame) -> list[_Detection]:
        """Return DETR's detections of the wanted classes, best first."""
        from torchvision.ops import box_convert

        height, width = frame.shape[:2]
        factor = min(self.detector_side / min(height, width), _DETR_LONGEST_SIDE / max(height, width))
        output = detector(_preprocess(frame, (round(height * factor), round(width * factor)), detector.device))
        scores, coco_ids = output.logits[0].float().softmax(-1)[:, :-1].max(-1)
        boxes = box_convert(output.pred_boxes[0].float(), "cxcywh", "xyxy").clamp(0, 1)
        detections = []
        for score, coco_id, box in zip(scores.tolist(), coco_ids.tolist(), boxes.tolist(), strict=True):
            label = coco_id if self.labels is None else self.labels.get(coco_id)
            if label is not None:
                detections.append(_Detection(score, label, box))
        return sorted(detections, reverse=True)

    def _match_detections(
        self, detections: list[_Detection], active: list[_TrackedObject], frame_index: int
    ) -> list[_TrackedObject]:
        """Record each active object's best score in this frame, and return the confident detections that are new."""
        import torch
        from torchvision.ops import box_iou

        for tracked in active:
            tracked.scores.append(0.0)
        new_objects: list[_TrackedObject] = []
        for score, label, box in detections:
            known = [*active, *new_objects]
            known_boxes = torch.tensor([tracked.box for tracked in known]).reshape(-1, 4)
            overlaps = box_iou(torch.tensor([box]), known_boxes)[0].nan_to_num()
            if known and overlaps.max() >= _SAME_OBJECT_IOU:
                same_object = known[int(overlaps.argmax())]
                same_object.scores[-1] = max(same_object.scores[-1], score)
            elif score >= self.least_score:
                new_objects.append(_TrackedObject(label, scores=[score], masks=[None] * frame_index, box=box))
        return new_objects

    def _start_session(self, box: Box, frame_index: int, size: tuple[int, int], device: Any) -> Any:
        """Return a SAM 2 session of one object, prompted with its box in this frame."""
        import torch
        from transformers import Sam2VideoInferenceSession

        session = Sam2VideoInferenceSession(None, size[0], size[1], device, device, device, torch.float32)
        prompt = {
            "point_coords": torch.tensor(box).view(1, 1, 2, 2) * self.tracker_side,
            "point_labels": torch.tensor([[_BOX_CORNER_LABELS]]),
        }
        session.add_point_inputs(session.obj_id_to_idx(0), frame_index, prompt)
        session.obj_with_new_inputs = [0]
        return session


def _preprocess(frame: Frame, size: tuple[int, int], device: Any) -> Tensor:
    """Return the frame as (1, 3, height, width), resized to `size` and normalised with ImageNet's statistics."""
    import torch
    from torchvision.transforms.functional import normalize

    image = torch.tensor(frame[None], device=device).permute(0, 3, 1, 2) / 255
    resized = torch.nn.functional.interpolate(image, size, mode="bilinear", antialias=True)
    result: Tensor = normalize(resized, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return result


def _keep_in_float32(module: Any) -> None:
    """Make the module ignore autocast: bfloat16 can move a box's corner by several pixels."""
    import torch

    forward = module.forward

    def forward_without_autocast(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(tensor.device.type, enabled=False):
            return forward(tensor, *args, **kwargs)

    module.forward = forward_without_autocast


def _drop_lost(active: list[_TrackedObject]) -> list[_TrackedObject]:
    """Return the objects that have a mask within SAM 2's memory, and free the sessions of the others."""
    still_active = []
    for tracked in active:
        if any(tracked.masks[-_MEMORY_FRAMES:]):
            still_active.append(tracked)
        else:
            tracked.session = None  # if the object returns, it starts a new track
    return still_active


def _track_frame(
    tracker: Any, active: list[_TrackedObject], frame_index: int, image: Tensor, size: tuple[int, int]
) -> None:
    """Run SAM 2 on one frame for each active object, and record its mask."""
    features = None
    for tracked in active:
        session = tracked.session
        if features is not None:  # the image encoder runs once a frame, however many objects there are
            session.cache.cache_vision_features(frame_index, features)
        _record_mask(tracked, tracker(session, frame_index, image).pred_masks, size)
        features = session.cache.get_vision_features(frame_index)
        # Forget what SAM 2 will not read again, so that a session does not grow with the video.
        session.processed_frames.clear()
        session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(frame_index - _MEMORY_FRAMES, None)


def _record_mask(tracked: _TrackedObject, logits: Tensor, size: tuple[int, int]) -> None:
    """Set the object's mask in the current frame, and its box, from SAM 2's (1, 1, h, w) logits."""
    import numpy as np
    from pycocotools import mask as coco_mask
    from torch.nn.functional import interpolate

    mask = (interpolate(logits.float(), size, mode="bilinear")[0, 0] > 0).cpu().numpy()
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    left, top, width, height = coco_mask.toBbox(encoded).tolist()
    tracked.box = [left / size[1], top / size[0], (left + width) / size[1], (top + height) / size[0]]
    tracked.masks[-1] = encoded["counts"].decode() if mask.any() else None
