"""Ground truth and results of any size, for property tests and benchmarks."""

import json
import warnings

import numpy as np
from pycocotools import mask as coco_mask


def dump(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def compressed(mask):
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": list(mask.shape), "counts": encoded["counts"].decode()}


def listed(mask):
    flat = mask.T.ravel()
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    counts = np.diff([0, *edges, flat.size]).tolist()
    return {"size": list(mask.shape), "counts": [0] * int(flat[0]) + counts}


def _blob(rng, shape, size, frame):
    """The run lengths of a slanted ellipse with a rough edge, or None where it has left the frame."""
    x, y, across, down, slant, dx, dy = shape
    offsets = np.arange(size[1]) - x - dx * frame
    columns = np.flatnonzero(abs(offsets) < across)
    half = down * np.sqrt(1 - (offsets[columns] / across) ** 2) + rng.normal(0, 0.7, len(columns))
    spans = np.clip(y + dy * frame + slant * offsets[columns] + [-half, half], 0, size[0] - 1).astype(int)
    edges = (spans + columns * size[0])[:, spans[1] > spans[0]].T.ravel()
    return np.diff(edges, prepend=0, append=size[0] * size[1]).tolist() if edges.size else None


def track_files(rng, videos, frames, size, objects, predictions, classes=3, radius=(0.05, 0.35), ties=False):
    """`objects` is the range of the number of tracks in a video."""
    truth = {"videos": [], "annotations": [], "categories": [{"id": k + 1, "name": f"c{k}"} for k in range(classes)]}
    results = []

    def draw():
        radii, drift = rng.uniform(*radius, 2) * size[0], rng.normal(0, 0.002, 2) * size[1]
        return np.array([*rng.uniform(0.1, 0.9, 2) * size[::-1], *radii, rng.uniform(-0.5, 0.5), *drift])

    def track(shape):
        runs = [_blob(rng, shape, size, frame) if rng.random() > 0.1 else None for frame in range(frames)]
        return [counts and {"size": list(size), "counts": counts} for counts in runs]

    def packed(mask):
        return mask and mask | {"counts": coco_mask.frPyObjects(mask, *size)["counts"].decode()}

    for video in range(1, videos + 1):
        names = [f"v{video}/{frame:05d}.jpg" for frame in range(frames)]
        truth["videos"].append(
            {"id": video, "height": size[0], "width": size[1], "length": frames, "file_names": names}
        )
        shapes = [(draw(), int(rng.integers(classes)) + 1) for _ in range(rng.integers(objects[0], objects[1] + 1))]
        for shape, label in shapes:
            masks = track(shape)
            areas = [mask and sum(mask["counts"][1::2]) for mask in masks]
            entry = {"video_id": video, "category_id": label, "iscrowd": 0, "segmentations": masks, "areas": areas}
            truth["annotations"].append(
                entry | {"id": len(truth["annotations"]) + 1, "height": size[0], "width": size[1]}
            )
        for _ in range(predictions):
            shape, label = shapes[rng.integers(len(shapes))] if shapes and rng.random() < 0.7 else (draw(), 1)
            shape = shape + np.r_[rng.normal(0, 0.08, 4) * shape[2], 0, 0, 0]
            label = label if rng.random() < 0.7 else int(rng.integers(classes)) + 1
            score = round(rng.random(), 1 if ties else 9)
            results.append(
                {
                    "video_id": video,
                    "category_id": label,
                    "score": score,
                    "segmentations": list(map(packed, track(shape))),
                }
            )
    return truth, results


def box_files(rng, images, objects, predictions, classes=3, coarse=False):
    """With `coarse`, boxes and scores lie on a grid, so that ties and exact thresholds are common."""
    truth = {
        "info": {},
        "images": [],
        "annotations": [],
        "categories": [{"id": k + 1, "name": f"c{k}"} for k in range(classes)],
    }
    results = []

    def tidy(boxes):
        return (np.round(boxes / 16) * 16 if coarse else boxes.round(2)).tolist()

    def draw(count):
        return np.hstack([rng.uniform(0, 64 if coarse else 480, (count, 2)), 10 * 20 ** rng.random((count, 2))])

    for image in range(1, images + 1):
        truth["images"].append({"id": image, "file_name": f"{image}.jpg", "height": 480, "width": 640})
        count = int(rng.integers(objects[0], objects[1] + 1))
        boxes, labels = draw(count + predictions), rng.integers(classes, size=count + predictions) + 1
        for box, label in zip(tidy(boxes[:count]), labels.tolist(), strict=False):
            entry = {
                "image_id": image,
                "category_id": label,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": int(rng.random() < 0.05),
            }
            truth["annotations"].append(entry | {"id": len(truth["annotations"]) + 1})
        near = rng.random(predictions) < min(0.7, 3 * count / max(predictions, 1))
        source = np.where(near, rng.integers(max(count, 1), size=predictions), count + np.arange(predictions))
        guesses = abs(boxes[source] + rng.normal(0, 0.07, (predictions, 4)) * boxes[source][:, [2, 3, 2, 3]])
        scores = (0.6 * rng.random(predictions) + 0.4 * near).round(1 if coarse else 5)
        for box, label, score in zip(tidy(guesses), labels[source].tolist(), scores.tolist(), strict=True):
            results.append({"image_id": image, "category_id": label, "bbox": box, "score": score})
    return truth, results


def mask_results(rng, truth, per_image):
    """Guesses for a COCO file with masks: its own masks, moved by up to a fifth of their size and often mislabelled."""
    results = []
    for image in truth["images"]:
        size = image["height"], image["width"]
        objects = [entry for entry in truth["annotations"] if entry["image_id"] == image["id"]]
        for _ in range(per_image if objects else 0):
            source = objects[rng.integers(len(objects))]
            rle = coco_mask.frPyObjects(source["segmentation"], *size)
            with warnings.catch_warnings(action="ignore"):  # pycocotools uses NumPy in an outdated way
                mask = coco_mask.decode(coco_mask.merge(rle) if isinstance(rle, list) else rle)
            shift = (rng.uniform(-0.2, 0.2, 2) * rng.random() * source["bbox"][:1:-1]).astype(int)
            label = source["category_id"] if rng.random() < 0.6 else int(rng.choice(truth["categories"])["id"])
            entry = {"image_id": image["id"], "category_id": label, "score": round(rng.random(), 2)}
            results.append(entry | {"segmentation": compressed(np.roll(mask, shift, (0, 1)))})
    return results
