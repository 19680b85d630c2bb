"""COCO and YouTube-VIS files: their shapes, and reading them with errors that say what is wrong."""

import gc
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from bench.runtime.files import first_few, read_bytes
from darkbench_adapters.errors import InputError

MAX_BYTES = 8 << 30

Id = int | float | str
Flag = bool | int | None
Side = Annotated[int, Meta(ge=1, le=30_000)]
Task = Literal["vis", "det"]


class Rle(Struct, gc=False):
    size: tuple[int, int]  # height, width
    counts: msgspec.Raw  # a list or a compressed string, left as text for the compiled reader


Mask = Rle | list[list[float]] | None


class Category(Struct):
    id: Id
    name: str | None = None


class Video(Struct):
    id: Id
    height: Side
    width: Side
    length: Annotated[int, Meta(ge=0)] | None = None
    file_names: list[str] = []


class Image(Struct, gc=False):
    id: Id
    file_name: str | None = None
    height: int | None = None
    width: int | None = None


class TrueTrack(Struct):
    video_id: Id
    category_id: Id
    segmentations: list[Mask]
    id: Id | None = None
    iscrowd: Flag = 0
    areas: list[float | None] | None = None


class Box(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """Not a tuple, since the garbage collector would then visit every one."""

    x: float | None
    y: float | None
    width: float | None
    height: float | None


class TrueBox(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: Box
    id: Id | None = None
    iscrowd: Flag = 0
    area: float | None = None


class FoundTrack(Struct, omit_defaults=True):
    """A predicted track. Its names, where it has them, count for more than its ids."""

    video_id: Id
    category_id: Id
    score: float | None
    segmentations: list[Mask]
    video_name: str | None = None  # the folder of the video's frames
    category_name: str | None = None


class FoundBox(Struct, gc=False, omit_defaults=True):
    """A predicted box. Its names, where it has them, count for more than its ids."""

    image_id: Id
    category_id: Id
    score: float | None
    bbox: Box
    file_name: str | None = None
    category_name: str | None = None


class VideoTruth[Annotation](Struct):
    videos: list[Video]
    categories: list[Category]
    annotations: list[Annotation] | None = None


class ImageTruth[Annotation](Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] | None = None


_KINDS = {
    ("vis", False): "YouTube-VIS ground truth",
    ("vis", True): "YouTube-VIS results",
    ("det", False): "COCO ground truth",
    ("det", True): "COCO results",
}


def read_json(path: Path, shape: Any, task: Task, *, results: bool) -> Any:
    content = read_bytes(path, MAX_BYTES)
    collecting = gc.isenabled()
    gc.disable()  # millions of new objects, none of them garbage
    try:
        try:
            return msgspec.json.decode(content, type=shape, strict=False)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            # Python's own reader also takes a byte-order mark, UTF-16 and NaN, which becomes null here.
            document = _any_json(path, content)
            _check_kind(path, document, task, results)
            return msgspec.json.decode(msgspec.json.encode(document), type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}{_owner(document, str(error))}.") from None
    finally:
        if collecting:
            gc.enable()


def _any_json(path: Path, content: bytes) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        text = error.doc.strip()
        if not text:
            raise InputError(f"{path}: the file is empty.") from None
        if error.msg.startswith("Unterminated") or (
            text[0] in "[{" and not re.search(r"[]},]", error.doc[error.pos :])
        ):
            raise InputError(f"{path}: the JSON is cut off, after {len(content):,} bytes.") from None
        raise InputError(f"{path}: not valid JSON ({error}).") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None


def _check_kind(path: Path, document: Any, task: Task, results: bool) -> None:
    keys = document[0] if isinstance(document, list) and document else document
    found_results = isinstance(document, list)
    marks = {"vis": {"videos", "video_id"}, "det": {"images", "image_id"}}
    tasks = [name for name, mark in marks.items() if isinstance(keys, dict) and mark & keys.keys()]
    found_task = task if task in tasks or document == [] else next(iter(tasks), None)
    if found_task is None or (found_task, found_results) == (task, results):
        return
    hint = (
        "Are the two files swapped? Ground truth comes first."
        if found_task == task
        else f"Use `bench score {found_task}`."
    )
    raise InputError(f"{path}: it holds {_KINDS[found_task, found_results]}, not {_KINDS[task, results]}. {hint}")


def _owner(document: Any, message: str) -> str:
    """The video or image of the entry that a validation message points at."""
    if not (where := re.search(r"\$(?:\.(\w+))?\[(\d+)\]", message)):
        return ""
    entry = (document[where[1]] if where[1] else document)[int(where[2])]
    keys = [key for key in ("video_id", "image_id") if isinstance(entry, dict) and key in entry]
    return "".join(f" ({key.removesuffix('_id')} {entry[key]})" for key in keys)


def read_truth(path: Path, task: Task, slice_by: Sequence[str]) -> tuple[Any, dict[str, NDArray[np.bool_]]]:
    """Ground truth that has annotations, and the members of each slice. NOD's `isextreme` is sliced unasked."""
    asked = [slice_by] if isinstance(slice_by, str) else slice_by
    fields = list(dict.fromkeys([*asked, "isextreme"]))
    shapes: Any = {"vis": (VideoTruth, TrueTrack), "det": (ImageTruth, TrueBox)}[task]
    truth = read_json(path, shapes[0][_with_flags(shapes[1], fields)], task, results=False)
    return truth, _slices(path, require_annotations(path, truth.annotations), fields, asked)


def _with_flags(annotation: type[Struct], fields: Sequence[str]) -> type[Struct]:
    """The annotation type, also reading these true/false fields, as flag0, flag1 and so on."""
    own = [field for field in fields if field not in annotation.__struct_fields__]
    names = {f"flag{fields.index(field)}": field for field in own}
    return msgspec.defstruct("Annotation", [(name, Any, None) for name in names], bases=(annotation,), rename=names)


def _slices(
    path: Path, annotations: Sequence[Any], fields: Sequence[str], asked: Sequence[str]
) -> dict[str, NDArray[np.bool_]]:
    slices: dict[str, NDArray[np.bool_]] = {}
    for index, field in enumerate(fields):
        values = [getattr(annotation, f"flag{index}", getattr(annotation, field, None)) for annotation in annotations]
        if all(value is None for value in values):
            if field in asked:
                raise InputError(f"{path}: no annotation has a field {field!r} to slice by.")
            continue
        if odd := [value for value in values if value not in (None, 0, 1)]:
            raise InputError(f"{path}: the field {field!r} is not true or false; one annotation has {odd[0]!r}.")
        name, members = ("extreme" if field == "isextreme" else field, np.array([bool(value) for value in values]))
        slices |= {name: members, f"non_{name}": ~members}
    return slices


def require_annotations[Annotation](path: Path, annotations: list[Annotation] | None) -> list[Annotation]:
    if not annotations:
        raise InputError(
            f"{path}: it has no annotations, so nothing can be scored against it. The official valid.json is "
            "published without them: use a labelled file, a held-out part of the training set, or the server."
        )
    return annotations


def index_by_id(path: Path, entries: Iterable[Any], kind: str) -> dict[Id, int]:
    """Places in the order of the ids, which is the order in which the official scorers break ties."""
    ids = [entry.id for entry in entries]
    if repeated := [key for key, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{path}: these {kind} ids are used more than once: {first_few(repeated)}.")
    return {key: place for place, key in enumerate(sorted(ids, key=lambda key: (isinstance(key, str), key)))}


def places(path: Path, entries: Sequence[Any], kind: str, index: dict[Id, int]) -> NDArray[np.int64]:
    """Each entry's video, image or category as its place in the index."""
    ids = attrgetter(f"{kind}_id")
    try:
        return np.fromiter(map(index.__getitem__, map(ids, entries)), np.int64, len(entries))
    except KeyError:
        used = dict.fromkeys(map(ids, entries))
    hint = "Do the two files use the same categories?" if kind == "category" else "Are the files from different splits?"
    if {str(key) for key in used} <= {str(key) for key in index}:
        hint = "One file has them as text and the other as numbers."
    for shift in (1, -1):
        if all(not isinstance(key, str) and key + shift in index for key in used):
            hint = f"With {shift:+d} all would be known: are they off by one?"
    strangers = first_few(repr(key) for key in used if key not in index)
    raise InputError(f"{path}: these {kind} ids are not among the ground truth's: {strangers}. {hint}")


def class_names(categories: Sequence[Category], index: dict[Id, int]) -> list[str]:
    ordered = sorted(categories, key=lambda category: index[category.id])
    uses = Counter(category.name for category in ordered)
    return [c.name if c.name and uses[c.name] == 1 else f"{c.name or 'category'} {c.id}" for c in ordered]
