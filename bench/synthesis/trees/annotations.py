"""What annotation files say about pictures: which they list, at what size, and whether as stills or as frames."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.data.recognition import FACE_COUNT
from bench.media.images import Size
from bench.synthesis.trees.formats import read_text
from darkbench_adapters.errors import InputError
from darkbench_adapters.lazy import Lazy


class Mention(NamedTuple):
    """One annotation of one picture."""

    name: str | None  # None where the annotation file is named after the picture
    size: Size | None
    is_frame: bool = False
    is_upright: bool = False  # the format's coordinates are always those after EXIF rotation
    read_objects: Callable[[Path], Sequence[Any]] | None = None  # from the file, where only their boxes can tell that


_YOLO_LINE = re.compile(r"\s*\d+(\.0*)?([ \t]+-?[01]?\.?\d+([eE]-?\d+)?){4,}[ \t]*(\r|\n|$)")


def _size(height: Any, width: Any) -> Size | None:
    try:
        return round(float(height)), round(float(width))
    except TypeError, ValueError, OverflowError:
        return None


def mentions_in(file: Path) -> list[Mention]:
    """Return what a label file says about pictures. One of an unknown format says nothing."""
    suffix = file.suffix.lower()
    if suffix not in (".json", ".xml", ".txt"):
        return []
    text = read_text(file)[0].removeprefix("\ufeff")
    if suffix == ".json":
        return list(_json_mentions(file, text))
    if suffix == ".xml":
        return list(_xml_mentions(text))
    if _YOLO_LINE.match(text):
        return [Mention(None, None, is_upright=True)]
    if text.lstrip().startswith("% bbGt"):
        return [Mention(None, None, read_objects=Lazy("bench.data.readers.exdark:read_objects"))]
    if FACE_COUNT.match(text[:256].encode(errors="replace")):
        return [Mention(None, None, read_objects=Lazy("bench.data.readers.darkface:read_objects"))]
    is_box_list = re.fullmatch(r"[-\d.\s]*", text)  # or has no objects
    return [Mention(None, None)] if is_box_list else []


def _entries(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    listed = document.get(key)
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []


def _json_mentions(file: Path, text: str) -> Iterator[Mention]:
    if not any(f'"{key}"' in text for key in ("images", "videos", "imagePath", "box2d")):
        return
    try:
        document, _ = json.JSONDecoder().raw_decode(text.lstrip())  # some files hold a document on each line
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid JSON ({error}).") from None
    if isinstance(document, list):  # BDD100K's frames
        for frame in document:
            if isinstance(frame, dict) and isinstance(frame.get("name"), str):
                yield Mention(frame["name"], None, is_frame=bool(frame.get("videoName")))
    if not isinstance(document, dict):
        return
    if "imagePath" in document:
        yield Mention(None, _size(document.get("imageHeight"), document.get("imageWidth")), is_upright=True)
    for image in _entries(document, "images"):
        name = image.get("file_name") or image.get("path")
        if isinstance(name, str):
            yield Mention(name, _size(image.get("height"), image.get("width")), is_frame="video_id" in image)
    for video in _entries(document, "videos"):
        names = video.get("file_names")
        if isinstance(names, list):
            size = _size(video.get("height"), video.get("width"))
            for name in names:
                yield Mention(str(name), size, is_frame=True)


def _xml_mentions(text: str) -> Iterator[Mention]:
    if re.search(r"<annotation[\s>]", text):
        height = re.search(r"<height>([^<]*)<", text)
        width = re.search(r"<width>([^<]*)<", text)
        size = _size(height[1], width[1]) if height and width else None
        read_objects = None if size and all(size) else Lazy("bench.data.readers.voc:read_objects")
        yield Mention(None, size, is_frame="<trackid>" in text, read_objects=read_objects)
        return
    for tag in re.findall(r"<image\s[^>]*>", text):
        attributes = dict(re.findall(r'(\w+)="([^"]*)"', tag))
        if "name" in attributes:
            yield Mention(attributes["name"], _size(attributes.get("height"), attributes.get("width")))
