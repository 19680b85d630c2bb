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
from darkbench_adapters.errors import InputError

UNLISTED = -1  # the label of a prediction whose class the ground truth does not list


def carries(found: Sequence[Any], field: str) -> bool:
    """Tell whether any entry has this optional field."""
    return any(map(attrgetter(field), found))


def _with_unnamed(
    path: Path, found: Sequence[Any], kind: str, field: str, index: dict[coco.Id, int], by_name: Sequence[int]
) -> Ints:
    """Return every entry's place, given the named ones'. The others' ids serve only if names and ids agree."""
    if len(by_name) == len(found):
        return np.array(by_name, np.int64)
    named = [entry for entry in found if getattr(entry, field)]
    for entry, place in zip(named, by_name, strict=True):
        if index.get(key := getattr(entry, f"{kind}_id")) != place:
            raise InputError(
                f"{path}: only {len(named):,} of its {len(found):,} entries have a {field}, and the ids of the others "
                f"cannot be trusted: {getattr(entry, field)} is not the ground truth's {kind} {key!r}. "
                f"Give every entry its {field}."
            )
    return coco.places(path, found, kind, index)


def units(
    path: Path, found: Sequence[Any], kind: str, field: str, index: dict[coco.Id, int], names: dict[coco.Id, str]
) -> Ints:
    """Return each entry's image or video (`kind`) as its place in the index.

    The name in `field` decides where both files have names, since two files may number the same units differently.
    """
    if not names or not carries(found, field):
        return coco.places(path, found, kind, index)
    given = list(filter(None, map(attrgetter(field), found)))
    places = [index[key] for key in names]
    joined = joining.join(given, list(names.values()), path, "files" if kind == "image" else "videos")
    return _with_unnamed(path, found, kind, field, index, list(map(places.__getitem__, joined)))


def _class_key(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def labels(
    path: Path, found: Sequence[Any], categories: Sequence[coco.Category], index: dict[coco.Id, int], true_labels: Ints
) -> Ints:
    """Return each entry's class as its place in the index, by its `category_name` where both files have names.

    A name that the ground truth does not list gives UNLISTED. Of two categories with one name, that with annotations
    is meant: some exports repeat a class's name in an unused root category.
    """
    by_key: dict[str, list[coco.Category]] = defaultdict(list)
    for category in categories:
        if category.name:
            by_key[_class_key(category.name)].append(category)
    if not by_key or not carries(found, "category_name"):
        return coco.places(path, found, "category", index)
    annotated = set(np.unique(true_labels).tolist())

    def label_of(name: str) -> int:
        namesakes = by_key.get(_class_key(name))
        if not namesakes:
            return UNLISTED
        fitting = [category for category in namesakes if index[category.id] in annotated] or namesakes[:1]
        fitting = [category for category in fitting if category.name == name] or fitting
        if len(fitting) > 1:
            raise InputError(
                f"{path}: the class {name!r} fits the ground truth's categories "
                f"{first_few(category.id for category in fitting)}, which all have annotations. "
                "Give them different names."
            )
        return index[fitting[0].id]

    given = list(filter(None, map(attrgetter("category_name"), found)))
    known = {name: label_of(name) for name in dict.fromkeys(given)}
    return _with_unnamed(path, found, "category", "category_name", index, list(map(known.__getitem__, given)))


def unlisted_notes(found: Sequence[Any], label: Ints, classes: Sequence[str]) -> list[str]:
    """Say which predictions were left out because the ground truth does not list their class."""
    unlisted = np.flatnonzero(label == UNLISTED).tolist()
    if not unlisted:
        return []
    names = dict.fromkeys(found[entry].category_name for entry in unlisted)
    return [
        f"{len(unlisted):,} of {len(found):,} predictions were left out, since the ground truth does not list their "
        f"class: {first_few(names)}. It lists {first_few(classes)}."
    ]
