"""Joining the classes of data sets and models by name, never by position."""

import unicodedata
from collections.abc import Sequence

from darkbench_adapters.errors import unknown

# What ExDark, LIS, BDD100K, MSRS and Pascal VOC call COCO's classes.
_COCO_NAME = {
    "aeroplane": "airplane",
    "bike": "bicycle",
    "diningtable": "dining table",
    "motor": "motorcycle",
    "motorbike": "motorcycle",
    "pedestrian": "person",
    "people": "person",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "table": "dining table",
    "tvmonitor": "tv",
}
# A rider is a person, but not every person is a rider.
_WIDER_CLASS = {"rider": "person"}


def spelling_key(name: str) -> str:
    """Return a class's name without the differences of letter case, Unicode form, underscores and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def class_key(name: str) -> str:
    """Return a key that a class's name shares with its other spellings and its synonyms."""
    spelling = spelling_key(name)
    return _COCO_NAME.get(spelling, spelling)


def join_classes(names: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Return each name's place among the known classes, or None if it has none.

    A synonym leads only to a known class that none of the names spells out. A set that lists both "bike" and
    "bicycle" means two things by them.
    """
    spellings = list(map(spelling_key, names))
    spelt_out = set(spellings)
    by_spelling: dict[str, int] = {}
    by_meaning: dict[str, int] = {}
    for place, name in enumerate(known):
        by_spelling.setdefault(spelling_key(name), place)
        if spelling_key(name) not in spelt_out:
            by_meaning.setdefault(class_key(name), place)

    def place_of(spelling: str) -> int | None:
        if spelling in by_spelling:
            return by_spelling[spelling]
        return by_meaning.get(class_key(spelling), by_meaning.get(_WIDER_CLASS.get(spelling, spelling)))

    return list(map(place_of, spellings))


def known_labels(names: Sequence[str], known: Sequence[str]) -> list[int]:
    """Return each name's place among the known classes, or raise InputError for a name that has none."""
    labels = []
    for name, label in zip(names, join_classes(names, known), strict=True):
        if label is None:
            raise unknown("class", name, known)
        labels.append(label)
    return labels


def share_a_class(names: Sequence[str], known: Sequence[str]) -> bool:
    """Tell whether any of the names joins a known class."""
    return any(place is not None for place in join_classes(names, known))
