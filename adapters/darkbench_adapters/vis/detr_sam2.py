"""A segmenter that needs no training: DETR finds objects now and then, and SAM 2 follows them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from darkbench_adapters.phases import ScaleName
from darkbench_adapters.protocols import Frame, FramesFrom, Track
from darkbench_adapters.weights import pretrained

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

_DETR, _SAM2 = pretrained.DETR, "facebook/sam2.1-hiera-tiny"
_REMEMBERED = 16  # frames that SAM 2 looks back over
_SAME_OBJECT = 0.5  # IoU of boxes
_BOX_CORNERS = [2, 3]  # SAM's labels for a box's two points


@dataclass
class _Followed:
    label: int
    confidences: list[float]  # DETR's, in each of its frames since the first sighting
    masks: list[str | None]
    box: list[float] = field(default_factory=lambda: [0.0] * 4)  # of the latest mask, as fractions


def _prepared(frame: Frame, size: tuple[int, int], device: Any) -> Tensor:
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

    def exact(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(tensor.device.type, enabled=False):
            return forward(tensor, *args, **kwargs)

    module.forward = exact


class DetrSam2(Struct, frozen=True):
    kind: ClassVar[str] = "detect-then-track"
    version: ClassVar[int] = 2
    needs: ClassVar[tuple[str, ...]] = (_DETR, _SAM2)
    detector_side: int = 800
    tracker_side: int = 1024
    interval: int = 8  # frames between two looks for new objects
    least_score: float = 0.5
    at_once: int = 100  # objects followed at one time; each costs a pass of SAM 2's memory attention
    labels: dict[int, int] | None = None  # COCO's ids to the labels to answer with; other classes are not followed

    def relabelled(self, labels: Mapping[int, int]) -> DetrSam2:
        return replace(self, labels=dict(labels))

    def class_names(self) -> list[str]:
        names = json.loads((pretrained.hub_folder(_DETR) / "config.json").read_bytes())["id2label"]
        return [names[str(number)] for number in range(len(names))]

    def build(self, classes: int) -> Module:
        from torch import nn
        from transformers import DetrForObjectDetection, Sam2VideoConfig, Sam2VideoModel

        pretrained.quiet_transformers()
        folder, side = pretrained.hub_folder(_SAM2), self.tracker_side
        config: Any = Sam2VideoConfig.from_pretrained(folder)
        config.image_size = config.prompt_encoder_config.image_size = side
        config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
        config.memory_attention_rope_feat_sizes = [side // 16] * 2
        detector = DetrForObjectDetection.from_pretrained(pretrained.hub_folder(_DETR))
        tracker = Sam2VideoModel.from_pretrained(folder, config=config)
        _keep_in_float32(detector)
        _keep_in_float32(tracker.prompt_encoder.shared_embedding)  # which encodes the corners for SAM 2
        return nn.ModuleDict({"detector": detector, "tracker": tracker})

    def _detect(self, detector: Any, frame: Frame) -> list[tuple[float, int, list[float]]]:
        """Scores, labels and boxes as fractions, best first."""
        from torchvision.ops import box_convert

        factor = min(self.detector_side / min(frame.shape[:2]), 1333 / max(frame.shape[:2]))
        output = detector(
            _prepared(frame, (round(frame.shape[0] * factor), round(frame.shape[1] * factor)), detector.device)
        )
        scores, classes = output.logits[0].float().softmax(-1)[:, :-1].max(-1)
        boxes = box_convert(output.pred_boxes[0].float(), "cxcywh", "xyxy").clamp(0, 1)
        labels = [own if self.labels is None else self.labels.get(own) for own in classes.tolist()]
        found = zip(scores.tolist(), labels, boxes.tolist(), strict=True)
        return sorted(((score, label, box) for score, label, box in found if label is not None), reverse=True)

    def _review(self, detector: Any, frame: Frame, live: list[_Followed], index: int) -> list[_Followed]:
        """Credit each followed object with its detection, and return the confident detections that are new."""
        import torch
        from torchvision.ops import box_iou

        new: list[_Followed] = []
        for followed in live:
            followed.confidences.append(0.0)
        for score, label, box in self._detect(detector, frame):
            known = [*live, *new]
            overlaps = box_iou(torch.tensor([box]), torch.tensor([own.box for own in known]).reshape(-1, 4))[
                0
            ].nan_to_num()
            if known and overlaps.max() >= _SAME_OBJECT:
                confidences = known[int(overlaps.argmax())].confidences
                confidences[-1] = max(confidences[-1], score)
            elif score >= self.least_score:
                new.append(_Followed(label, [score], [None] * index, box))
        return new

    def predict(self, module: Any, frames: FramesFrom, size: tuple[int, int], keep: int) -> list[Track]:
        import torch
        from transformers import Sam2VideoInferenceSession

        tracker, side, device = module["tracker"], self.tracker_side, module["tracker"].device
        every: list[_Followed] = []
        sessions: dict[int, Any] = {}  # one for each object still followed, by its place in `every`
        for index, frame in enumerate(frames(0)):
            if index % self.interval == 0:
                for place in [place for place in sessions if not any(every[place].masks[-_REMEMBERED:])]:
                    del sessions[place]  # long gone; if it returns, it is a new track
                new = self._review(module["detector"], frame, [every[place] for place in sessions], index)
                for followed in new[: min(self.at_once, keep) - len(sessions)]:
                    session = Sam2VideoInferenceSession(None, size[0], size[1], device, device, device, torch.float32)
                    prompt = {
                        "point_coords": torch.tensor(followed.box).view(1, 1, 2, 2) * side,
                        "point_labels": torch.tensor([[_BOX_CORNERS]]),
                    }
                    session.add_point_inputs(session.obj_id_to_idx(0), index, prompt)
                    session.obj_with_new_inputs, sessions[len(every)] = [0], session
                    every.append(followed)
            for followed in every:
                followed.masks.append(None)
            image, features = _prepared(frame, (side, side), device), None
            for place, session in sessions.items():
                if features is not None:  # the image encoder runs once a frame, however many objects there are
                    session.cache.cache_vision_features(index, features)
                _record(every[place], tracker(session, index, image).pred_masks, size)
                features = session.cache.get_vision_features(index)
                session.processed_frames.clear()
                session.output_dict_per_obj[0]["non_cond_frame_outputs"].pop(index - _REMEMBERED, None)
        tracks = [
            Track(own.label, sum(own.confidences) / len(own.confidences), own.masks) for own in every if any(own.masks)
        ]
        return sorted(tracks, key=lambda track: -track.score)[:keep]


def _record(followed: _Followed, logits: Tensor, size: tuple[int, int]) -> None:
    import numpy as np
    from pycocotools import mask as coco_mask
    from torch.nn.functional import interpolate

    mask = (interpolate(logits.float(), size, mode="bilinear")[0, 0] > 0).cpu().numpy()
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    left, top, width, height = coco_mask.toBbox(encoded).tolist()
    followed.box = [left / size[1], top / size[0], (left + width) / size[1], (top + height) / size[0]]
    followed.masks[-1] = encoded["counts"].decode() if mask.any() else None


def for_scale(scale: ScaleName) -> DetrSam2:
    """Below paper scale both networks see smaller images: at its own size SAM 2 takes seconds a frame on a CPU."""
    return {"smoke": DetrSam2(160, 256, at_once=1), "small": DetrSam2(480, 512, at_once=4), "paper": DetrSam2()}[scale]
