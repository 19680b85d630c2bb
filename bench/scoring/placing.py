"""Placing each entry of a results file: on which image or video it lies, and of which class it is."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from bench.runtime.files import first_few
from bench.scoring import coco_json as coco
from bench.scoring import joining
from bench.scoring.precision import Ints
from darkbench_adapters.class_names import join_classes, spelling_key
from darkbench_adapters.errors import InputError

UNLISTED = -1  # the label of a prediction whose class the ground truth does not list


def any_has(entries: Sequence[Any], field: str) -> bool:
    """Tell whether any entry has this optional field."""
    return any(map(attrgetter(field), entries))


def _all_places(
    path: Path, entries: Sequence[Any], kind: str, field: str, index: dict[coco.Id, int], by_name: Sequence[int]
) -> Ints:
    """Return every entry's place in the index. `by_name` holds the places of those that have a name in `field`."""
    if len(by_name) == len(entries):
        return np.array(by_name, np.int64)
    # The ids of the entries without a name are used only if the other entries' names and ids agree.
    named = [entry for entry in entries if getattr(entry, field)]
    for entry, place in zip(named, by_name, strict=True):
        entry_id = getattr(entry, f"{kind}_id")
        if index.get(entry_id) != place:
            raise InputError(
                f"{path}: only {len(named):,} of its {len(entries):,} entries have a {field}, and the ids of the "
                f"others cannot be trusted: {getattr(entry, field)} is not the ground truth's {kind} {entry_id!r}. "
                f"Give every entry its {field}."
            )
    return coco.places(path, entries, kind, index)


def _ids_are_names(entries: Sequence[Any], kind: str, index: dict[coco.Id, int]) -> bool:
    """Tell whether every entry's id is text that is none of the ground truth's ids, as in YOLO's predictions.json."""
    known = set(map(str, index))
    ids = map(attrgetter(f"{kind}_id"), entries)
    return bool(entries) and all(isinstance(unit_id, str) and unit_id not in known for unit_id in ids)


def units(
    path: Path, entries: Sequence[Any], kind: str, field: str, index: dict[coco.Id, int], names: dict[coco.Id, str]
) -> Ints:
    """Return each entry's image or video (`kind`) as its place in the index.

    The name in `field` decides where both files have names, since two files may number the same units differently.
    """
    if names and any_has(entries, field):
        entry_names = list(filter(None, map(attrgetter(field), entries)))
    elif names and _ids_are_names(entries, kind, index):
        entry_names = [str(getattr(entry, f"{kind}_id")) for entry in entries]
    else:
        return coco.places(path, entries, kind, index)
    places = [index[unit_id] for unit_id in names]
    joined = joining.join(entry_names, list(names.values()), path, "files" if kind == "image" else "videos")
    return _all_places(path, entries, kind, field, index, list(map(places.__getitem__, joined)))


def labels(
    path: Path,
    entries: Sequence[Any],
    categories: Sequence[coco.Category],
    index: dict[coco.Id, int],
    true_labels: Ints,
) -> Ints:
    """Return each entry's class as its place in the index, by its `category_name` where both files have names.

    A name that the ground truth lists neither as it is nor as a synonym gives UNLISTED. Of two categories with one
    name, that with annotations is meant: some exports repeat a class's name in an unused root category.
    """
    by_key: dict[str, list[coco.Category]] = defaultdict(list)
    for category in categories:
        if category.name:
            by_key[spelling_key(category.name)].append(category)
    if not by_key or not any_has(entries, "category_name"):
        return coco.places(path, entries, "category", index)
    annotated = set(np.unique(true_labels).tolist())

    known = list(by_key)

    def label_of(name: str, place: int | None) -> int:
        if place is None:
            return UNLISTED
        namesakes = by_key[known[place]]
        fitting = [category for category in namesakes if index[category.id] in annotated] or namesakes[:1]
        fitting = [category for category in fitting if category.name == name] or fitting
        if len(fitting) > 1:
            raise InputError(
                f"{path}: the class {name!r} fits the ground truth's categories "
                f"{first_few(category.id for category in fitting)}, which all have annotations. "
                "Give them different names."
            )
        return index[fitting[0].id]

    entry_names = list(filter(None, map(attrgetter("category_name"), entries)))
    used_names = list(dict.fromkeys(entry_names))
    known_places = join_classes(used_names, known)
    label_by_name = {name: label_of(name, place) for name, place in zip(used_names, known_places, strict=True)}
    return _all_places(
        path, entries, "category", "category_name", index, list(map(label_by_name.__getitem__, entry_names))
    )


def order_by_unit(unit: Ints, label: Ints) -> Ints:
    """Return the indices of the entries whose class is listed, sorted by unit and otherwise in the file's order."""
    order = np.argsort(unit, kind="stable")
    listed: Ints = order[label[order] != UNLISTED]
    return listed


def unlisted_notes(entries: Sequence[Any], label: Ints, classes: Sequence[str]) -> list[str]:
    """Return a note on which predictions were left out because the ground truth does not list their class."""
    unlisted = np.flatnonzero(label == UNLISTED).tolist()
    if not unlisted:
        return []
    names = dict.fromkeys(entries[index].category_name for index in unlisted)
    return [
        f"{len(unlisted):,} of {len(entries):,} predictions were left out, since the ground truth does not list their "
        f"class: {first_few(names)}. It lists {first_few(classes)}."
    ]
