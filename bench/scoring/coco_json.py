"""COCO and YouTube-VIS files: their shapes, and reading them with errors that say what is wrong."""

import gc
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from bench.runtime.files import first_few, read_bytes
from darkbench_adapters.errors import InputError

MAX_BYTES = 8 << 30
MAX_SIDE = 30_000

Id = int | float | str
Flag = bool | int | None
Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]


class Rle(Struct, gc=False):
    """A mask in run-length encoding."""

    size: tuple[int, int]  # height, width
    counts: msgspec.Raw  # a list or a compressed string, left as text for the compiled reader


Mask = Rle | list[list[float]] | None  # run lengths, polygons, or absent


class Category(Struct):
    """A class of objects."""

    id: Id
    name: str | None = None


class Video(Struct):
    """A video of a YouTube-VIS file."""

    id: Id
    height: Side
    width: Side
    length: Annotated[int, Meta(ge=0)] | None = None
    file_names: list[str] = []


class Image(Struct, gc=False):
    """An image of a COCO file."""

    id: Id
    file_name: str | None = None
    height: int | None = None
    width: int | None = None
    scene: Any = None  # COCO has no such field, so a file may hold anything in it
    slices: Any = None  # likewise; ours is a mapping such as {"light": "low"}

    @property
    def scene_name(self) -> str | None:
        """Return the image's scene as text, so that 7, 7.0 and "7" are one; or None unless it is a name or a number."""
        if isinstance(self.scene, float) and self.scene.is_integer():
            return str(int(self.scene))
        if isinstance(self.scene, bool) or not isinstance(self.scene, Id):
            return None
        return str(self.scene) or None


class TrueTrack(Struct):
    """A ground-truth track: one object, with a mask or null for each frame of its video."""

    video_id: Id
    category_id: Id
    segmentations: list[Mask]
    id: Id | None = None
    iscrowd: Flag = 0
    areas: list[float | None] | None = None


class Box(Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """A box in pixels, stored as a list of four numbers."""

    # This is not a tuple, since the garbage collector would then visit every one.
    x: float | None
    y: float | None
    width: float | None
    height: float | None


class TrueBox(Struct, gc=False):
    """A ground-truth box."""

    image_id: Id
    category_id: Id
    bbox: Box
    id: Id | None = None
    iscrowd: Flag = 0
    area: float | None = None
    difficult: Any = None  # VOC's flag, which converters write as a number, as text or as true


class TrueMask(TrueBox, gc=False):
    """A ground-truth mask on a still image. It needs no box."""

    bbox: Box = msgspec.field(default_factory=lambda: Box(0.0, 0.0, 0.0, 0.0))
    segmentation: Mask = None


class PredictedTrack(Struct, omit_defaults=True):
    """A predicted track. Its names, where it has them, count for more than its ids."""

    video_id: Id
    category_id: Id
    score: float | None
    segmentations: list[Mask]
    video_name: str | None = None  # the folder of the video's frames
    category_name: str | None = None


class PredictedBox(Struct, gc=False, omit_defaults=True):
    """A predicted box. Its names, where it has them, count for more than its ids."""

    image_id: Id
    category_id: Id
    score: float | None
    bbox: Box
    file_name: str | None = None
    category_name: str | None = None


class PredictedMask(Struct, gc=False):
    """A predicted mask on a still image. Its names, where it has them, count for more than its ids."""

    image_id: Id
    category_id: Id
    score: float | None
    segmentation: Mask = None
    file_name: str | None = None
    category_name: str | None = None
    bbox: list[float] | None = None


class VideoTruth[Annotation](Struct):
    """A YouTube-VIS ground-truth file."""

    videos: list[Video]
    categories: list[Category]
    annotations: list[Annotation] | None = None


class ImageTruth[Annotation](Struct):
    """A COCO ground-truth file."""

    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation] | None = None


class FileFormat(NamedTuple):
    """A format of ground-truth and results files."""

    name: str  # of the `bench score` command that scores it
    title: str
    telling_keys: frozenset[str]  # a ground-truth file has one at its top, and a results file in each entry
    truth_type: Any  # generic in the type of its annotations
    annotation_type: type[Struct]

    def describe(self, *, results: bool) -> str:
        """Return what messages call a results file, or a ground-truth file, of this format."""
        return f"{self.title} results" if results else f"{self.title} ground truth"


YOUTUBE_VIS = FileFormat("vis", "YouTube-VIS", frozenset({"videos", "video_id"}), VideoTruth, TrueTrack)
COCO = FileFormat("det", "COCO", frozenset({"images", "image_id"}), ImageTruth, TrueBox)
COCO_MASKS = COCO._replace(annotation_type=TrueMask)
FORMATS = {file_format.name: file_format for file_format in (YOUTUBE_VIS, COCO)}


def read_json(path: Path, shape: Any, format_name: str, *, results: bool, content: bytes | None = None) -> Any:
    """Return a JSON file decoded as the type `shape`, or raise an InputError that says what is wrong with it.

    `format_name` is a key of FORMATS. It and `results` say which kind of file is expected, for the error's message.
    If the `content` is given, `path` only names it in messages.
    """
    if content is None:
        content = read_bytes(path, MAX_BYTES)
    gc_was_enabled = gc.isenabled()
    gc.disable()  # millions of new objects, none of them garbage
    try:
        return msgspec.json.decode(content, type=shape, strict=False)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        # Python's own reader also takes a byte-order mark, UTF-16 and NaN, which becomes null here.
        document = _parse_leniently(path, content)
        _refuse_other_kind(path, document, FORMATS[format_name], results)
        try:
            return msgspec.json.decode(msgspec.json.encode(document), type=shape, strict=False)
        except msgspec.ValidationError as error:
            hint = (
                " To score masks, add --masks." if "field `bbox`" in str(error) and b"segmentation" in content else ""
            )
            raise InputError(f"{path}: {error}{_unit_of_error(document, str(error))}.{hint}") from None
    finally:
        if gc_was_enabled:
            gc.enable()


def _parse_leniently(path: Path, content: bytes) -> Any:
    """Return any JSON document, or raise an InputError that tells an empty or cut-off file from an invalid one."""
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        text = error.doc.strip()
        if not text:
            raise InputError(f"{path}: the file is empty.") from None
        never_closes = text[0] in "[{" and not re.search(r"[]},]", error.doc[error.pos :])
        if error.msg.startswith("Unterminated") or never_closes:
            raise InputError(f"{path}: the JSON is cut off, after {len(content):,} bytes.") from None
        raise InputError(f"{path}: not valid JSON ({error}).") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}).") from None


def _detect_format(document: Any, expected: FileFormat) -> FileFormat | None:
    """Return the format that a document's keys show, preferring the expected one, or None if they show none."""
    if document == []:
        return expected
    entry = document[0] if isinstance(document, list) else document
    if isinstance(entry, dict):
        for file_format in (expected, *FORMATS.values()):
            if not file_format.telling_keys.isdisjoint(entry):
                return file_format
    return None


def _refuse_other_kind(path: Path, document: Any, expected: FileFormat, results: bool) -> None:
    """Raise an InputError if the document is of the other format, or is results for ground truth or the reverse."""
    detected = _detect_format(document, expected)
    holds_results = isinstance(document, list)
    if detected is None or (detected is expected and holds_results == results):
        return
    if detected is expected:
        hint = "Are the two files swapped? Ground truth comes first."
    else:
        hint = f"Use `bench score {detected.name}`."
    raise InputError(
        f"{path}: it holds {detected.describe(results=holds_results)}, not {expected.describe(results=results)}. {hint}"
    )


def _unit_of_error(document: Any, message: str) -> str:
    """Return, as in " (video 3)", the video or image of the entry that a validation message points at."""
    location = re.search(r"\$(?:\.(\w+))?\[(\d+)\]", message)  # such as $.annotations[12] or $[12]
    if not location:
        return ""
    list_name, index = location.groups()
    entries = document[list_name] if list_name else document
    entry = entries[int(index)]
    keys = [key for key in ("video_id", "image_id") if isinstance(entry, dict) and key in entry]
    return "".join(f" ({key.removesuffix('_id')} {entry[key]})" for key in keys)


def read_truth(
    path: Path, file_format: FileFormat, slice_by: Sequence[str], content: bytes | None = None
) -> tuple[Any, dict[str, NDArray[np.bool_]]]:
    """Return a ground-truth file that has annotations, and the members of each slice.

    NOD's `isextreme` is always sliced by, where the file has it. `content` is as for `read_json`.
    """
    requested = [slice_by] if isinstance(slice_by, str) else slice_by
    fields = list(dict.fromkeys([*requested, "isextreme"]))
    shape = file_format.truth_type[_with_flags(file_format.annotation_type, fields)]
    truth = read_json(path, shape, file_format.name, results=False, content=content)
    return truth, _slices(path, require_annotations(path, truth.annotations), fields, requested)


def _with_flags(annotation: type[Struct], fields: Sequence[str]) -> type[Struct]:
    """Return an annotation type that also reads these true/false fields, as flag0, flag1 and so on."""
    names = {f"flag{index}": field for index, field in enumerate(fields) if field not in annotation.__struct_fields__}
    return msgspec.defstruct("Annotation", [(name, Any, None) for name in names], bases=(annotation,), rename=names)


def _slices(
    path: Path, annotations: Sequence[Any], fields: Sequence[str], requested: Sequence[str]
) -> dict[str, NDArray[np.bool_]]:
    """Return, for each field that the annotations have, the flags of those where it is true and where it is not."""
    slices: dict[str, NDArray[np.bool_]] = {}
    for index, field in enumerate(fields):
        attribute = f"flag{index}" if hasattr(annotations[0], f"flag{index}") else field
        values = list(map(attrgetter(attribute), annotations))
        if all(value is None for value in values):
            if field in requested:
                raise InputError(f"{path}: no annotation has a field {field!r} to slice by.")
            continue
        if invalid := [value for value in values if value not in (None, 0, 1)]:
            raise InputError(f"{path}: the field {field!r} is not true or false; one annotation has {invalid[0]!r}.")
        name = "extreme" if field == "isextreme" else field
        members = np.array([bool(value) for value in values])
        slices[name] = members
        slices[f"non_{name}"] = ~members
    return slices


def require_annotations[Annotation](path: Path, annotations: list[Annotation] | None) -> list[Annotation]:
    """Return the annotations, or raise an InputError if there are none."""
    if not annotations:
        raise InputError(
            f"{path}: it has no annotations, so nothing can be scored against it. The official valid.json is "
            "published without them: use a labelled file, a held-out part of the training set, or the server."
        )
    return annotations


def index_by_id(path: Path, entries: Iterable[Any], kind: str) -> dict[Id, int]:
    """Return each id's place in the sorted ids, which is the order in which the official scorers break ties."""
    ids = [entry.id for entry in entries]
    if repeated := [key for key, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{path}: these {kind} ids are used more than once: {first_few(repeated)}.")
    numbers_then_text = sorted(ids, key=lambda key: (isinstance(key, str), key))
    return {key: place for place, key in enumerate(numbers_then_text)}


def places(path: Path, entries: Sequence[Any], kind: str, index: dict[Id, int]) -> NDArray[np.int64]:
    """Return each entry's video, image or category (`kind`) as its place in the index. Refuse unknown ids."""
    id_of = attrgetter(f"{kind}_id")
    try:
        return np.fromiter(map(index.__getitem__, map(id_of, entries)), np.int64, len(entries))
    except KeyError:
        used_ids = dict.fromkeys(map(id_of, entries))
    hint = "Do the two files use the same categories?" if kind == "category" else "Are the files from different splits?"
    if {str(key) for key in used_ids} <= {str(key) for key in index}:
        hint = "One file has them as text and the other as numbers."
    for shift in (1, -1):
        if all(not isinstance(key, str) and key + shift in index for key in used_ids):
            hint = f"With {shift:+d} all would be known: are they off by one?"
    unknown_ids = first_few(repr(key) for key in used_ids if key not in index)
    raise InputError(f"{path}: these {kind} ids are not among the ground truth's: {unknown_ids}. {hint}")


def class_names(categories: Sequence[Category], index: dict[Id, int]) -> list[str]:
    """Return the categories' names in the order of the index. A missing or repeated name gets the id added."""
    uses = Counter(category.name for category in categories)
    names = []
    for category in sorted(categories, key=lambda category: index[category.id]):
        if category.name and uses[category.name] == 1:
            names.append(category.name)
        else:
            names.append(f"{category.name or 'category'} {category.id}")
    return names
