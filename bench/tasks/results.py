"""The results file of a task whose output for a unit is a list of JSON entries."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.runtime import processes
from bench.scoring import placing
from bench.scoring.coco_json import Category, Id

RESULTS = "results.json"


def save_entries(outputs: Iterable[tuple[int, Sequence[Any]]], folder: Path) -> None:
    """Write every process's entries as one JSON list, in the order of their units."""
    encoded = [(index, msgspec.json.encode(entries)[1:-1]) for index, entries in outputs]
    in_order = sorted(unit for share in processes.gather(encoded) for unit in share)
    if processes.is_main():
        (folder / RESULTS).write_bytes(b"[" + b",".join(text for _, text in in_order if text) + b"]")


def of_known_classes[Entry: msgspec.Struct](
    file: Path, entries: Sequence[Entry], categories: Sequence[Category], annotated: Iterable[Id]
) -> list[Entry]:
    """Return the entries whose class the data has, each with the data's id for it. `annotated` are its objects' ids."""
    index = {category.id: place for place, category in enumerate(categories)}
    true_labels = np.array([index[category_id] for category_id in annotated], np.int64)
    labels = placing.labels(file, entries, categories, index, true_labels).tolist()
    return [
        msgspec.structs.replace(entry, category_id=categories[label].id, category_name=None)
        for entry, label in zip(entries, labels, strict=True)
        if label != placing.UNLISTED
    ]
