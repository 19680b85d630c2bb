"""Copying a data set whose frames are being replaced by PNG files."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from adapters.errors import InputError
from bench.files import entries, walk
from bench.media.footage import Footage


def without_masks(found: list[Footage]) -> list[Footage]:
    """Pictures in a folder named Annotations are labels, not footage."""
    return [clip for clip in found if "annotations" not in clip.name.lower().split("/")] or found


def _read_listing(file: Path) -> Any:
    """A YouTube-VIS or COCO annotation file, or None for any other."""
    try:
        document = json.loads(file.read_bytes()) if file.suffix.lower() == ".json" else None
    except ValueError as error:
        raise InputError(f"{file}: not valid JSON ({error}).") from None
    listed = isinstance(document, dict) and (document.get("videos") or document.get("images"))
    return document if isinstance(listed, list) and all(isinstance(entry, dict) for entry in listed) else None


def _as_png(name: str) -> str:
    return str(PurePosixPath(name).with_suffix(".png"))


def copy_the_rest(root: Path, target: Path, clips: Sequence[Footage]) -> set[str]:
    """Copy what is not footage, pointing annotations at the PNG frames. Returns the names of COCO's stills."""
    replaced, stills = {file for clip in clips for file in clip.files}, set()
    for file in (file for folder in walk(root) for file in entries(folder) if file not in replaced and file.is_file()):
        copy = target / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if (document := _read_listing(file)) is None:
            shutil.copyfile(file, copy)
            continue
        for entry in document.get("videos") or document["images"]:
            if "file_names" in entry:
                entry["file_names"] = list(map(_as_png, entry["file_names"]))
            elif "file_name" in entry:
                stills.add(PurePosixPath(entry["file_name"]).name)
                entry["file_name"] = _as_png(entry["file_name"])
        copy.write_text(json.dumps(document))
    return stills
