"""Scoring a user's results on still images, against a COCO file or a data set in any layout that is read."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from bench.runtime.files import StrPath
from bench.scoring import boxes, objects
from bench.scoring.masks import read_problem as read_mask_problem
from bench.scoring.masks import read_truth as read_mask_truth
from bench.scoring.metrics import VOC_METRICS, BoxProtocol
from darkbench_adapters.errors import InputError, unknown


def _is_data_set(gt: Path) -> bool:
    return gt.is_dir() or gt.suffix.lower() in (".yaml", ".yml")


def _model_classes(names: StrPath | Sequence[str] | None, results: Sequence[Path]) -> Sequence[str] | None:
    """Return a YOLO model's class names: those given, or those in the file that is given."""
    if names is not None and not any(path.is_dir() for path in results):
        raise InputError("--names is for a folder of YOLO results. In a COCO file, give each result its category_name.")
    if isinstance(names, str | PathLike):
        from bench.data.readers.yolo import class_names

        return class_names(Path(names))
    return names


def score_det(
    gt: StrPath,
    results: StrPath,
    *,
    masks: bool = False,
    protocol: BoxProtocol | None = None,
    split: str | None = None,
    names: StrPath | Sequence[str] | None = None,
    against: StrPath | None = None,
    cap: int = 100,
    keep: int | None = None,
    slice_by: Sequence[str] = (),
    errors: bool = False,
) -> dict[str, Any]:
    """Return COCO's AP and AR of boxes, or of `masks`, in percent and with 95% intervals.

    `gt` is a COCO file, or a data set's folder or YOLO YAML file, of which the test part is used unless `split` names
    another. `results` is a COCO file or a folder of YOLO text files; `names` are then the model's classes, or a file
    that lists them. The `protocol` "voc" or "voc07" adds Pascal VOC's mAP, and is by default the data set's own.
    The other options are those of `score_vis`, by image.
    """
    if protocol is not None and protocol not in VOC_METRICS:
        raise unknown("protocol", protocol, VOC_METRICS)
    path = Path(gt)
    content = None
    if _is_data_set(path):
        from bench.data.given_sets import ground_truth

        found = ground_truth(path, split)
        path = found.file or path
        content = found.content
        protocol = protocol or found.protocol
    elif split is not None:
        raise InputError(f"{path}: a COCO file is one split already. --split is for a data set's folder or YAML file.")
    classes = _model_classes(names, [Path(given) for given in (results, against) if given is not None])
    rules = objects.Rules(cap, keep, protocol or "coco", "mask" if masks else "box")

    if masks:
        mask_truth = read_mask_truth(path, slice_by, content)
        return objects.report_on_stills(
            lambda file: read_mask_problem(mask_truth, file, classes, all_classes=errors),
            results,
            against,
            rules,
            errors,
        )
    truth = boxes.read_truth(path, slice_by, content)
    return objects.report_on_stills(
        lambda file: boxes.read_problem(truth, file, classes), results, against, rules, errors
    )
