"""`bench data check`: what a data folder holds, what it lacks, and whether test content is also trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bench.data import catalogue
from bench.data.bright_sets import bright_only_sets, bright_parts, bright_side
from bench.data.catalogue import DataSet
from bench.data.checking import checked
from bench.data.locations import (
    declaration_of,
    holds_a_set,
    layout_of,
    read_benchmarks,
    set_folders,
    undeclared_folders,
)
from bench.data.readers.layout import NoImages
from bench.data.selection import evenly_spaced
from bench.data.types import Content, Splits, Videos, decoded_small, scenes_in
from bench.media.finding import thumbnail
from bench.media.footage import Footage
from bench.runtime.threads import in_parallel
from bench.stages.run import Run
from darkbench_adapters.errors import InputError

type Parts = dict[str, list[Footage]]  # the scenes of each part, such as "lol/train"

_SAME_SCENE = 0.95  # correlation of thumbnails
_FRAMES_COMPARED = 3  # of each video
_PHOTO_SIDE = 64  # at which a photograph is decoded for its thumbnail
_NO_LABELS = "Its test videos have no labels: runs write a submission zip, and --validation scores a hold-out."


def _benchmarks(run: Run, data_set: DataSet) -> dict[str, Splits[Any]]:
    """Return all that runs may read of a data set, by name."""
    layout = data_set.layout
    if data_set.name in bright_only_sets(run) and layout.open is not None:
        return {data_set.name: bright_parts(run, data_set)}
    benchmarks = read_benchmarks(run, data_set)
    for splits in benchmarks.values():
        if data_set.bright and splits.train:
            bright_side(run, data_set, splits.train, splits.test or splits.train)  # refuses one that cannot serve
    if layout.has_bright_side:
        benchmarks[f"{data_set.name}-bright"] = bright_parts(run, data_set)
    if catalogue.UNPAIRED in layout.role_readers:
        benchmarks[f"{data_set.name}-frames"] = read_benchmarks(run, data_set, catalogue.UNPAIRED)[data_set.name]
    return benchmarks


def _checked_parts(run: Run, data_set: DataSet) -> dict[str, Content]:
    """Return every part of a data set by name, after decoding each frame once."""
    parts = {}
    for benchmark, splits in _benchmarks(run, data_set).items():
        for split, content in splits._asdict().items():
            if content is not None and scenes_in(content):
                name = f"{benchmark}/{split}"
                parts[name] = checked(run.cache, name, content).value
    return parts


def _brightest_footage(content: Content) -> list[Footage]:
    return [decoded_small(scene.sides[-1], _PHOTO_SIDE) for scene in scenes_in(content)]


def _thumbnails(parts: Parts, split: str) -> tuple[list[str], np.ndarray]:
    """Return the scene's name for each thumbnail, and thumbnails of a few frames of every scene in that split."""

    def of_scene(footage: Footage) -> list[np.ndarray]:
        return [thumbnail(frame) for frame in footage.chosen(evenly_spaced(range(footage.length), _FRAMES_COMPARED))]

    names = []
    thumbnails = []
    for part, scenes in parts.items():
        if part.endswith(f"/{split}"):
            for footage, scene_thumbnails in zip(scenes, in_parallel(of_scene, scenes), strict=True):
                names += [f"{part}/{footage.name}"] * len(scene_thumbnails)
                thumbnails += scene_thumbnails
    return names, np.array(thumbnails)


def overlaps(parts: Parts) -> Sequence[dict[str, Any]]:
    """Return the test scenes that look like a training scene of any set, whatever their names and brightness."""
    train_names, train_thumbnails = _thumbnails(parts, "train")
    test_names, test_thumbnails = _thumbnails(parts, "test")
    if not train_names:
        return []
    closest: dict[str, dict[str, Any]] = {}
    for name, test_thumbnail in zip(test_names, test_thumbnails, strict=True):
        similarities = train_thumbnails @ test_thumbnail
        best = float(similarities.max())
        best_so_far = closest.get(name, {}).get("similarity", 0)
        if best >= max(_SAME_SCENE, best_so_far):
            closest[name] = {"test": name, "train": train_names[similarities.argmax()], "similarity": round(best, 3)}
    return list(closest.values())


def _how_to_get(data_set: DataSet) -> str:
    command = f", or with `bench data get {data_set.name}`" if data_set.archives else ""
    return f"From {data_set.source}{command}. For {data_set.holds}."


def _check_set(run: Run, name: str) -> tuple[str, str, Parts]:
    """Return the status of a declared or a user's set, a note on it, and its scenes."""
    if name not in set_folders(run):
        return "missing", _how_to_get(catalogue.all_data_sets()[name]), {}
    undeclared = undeclared_folders(run).get(name)
    if undeclared and layout_of(run, undeclared) is None:
        return "unknown", "Its layout is none that darkbench knows, so no run uses it.", {}
    try:
        data_set = declaration_of(run, name)
        contents = _checked_parts(run, data_set)
    except NoImages as error:
        return "no images", str(error), {}
    except InputError as error:
        return "broken", str(error), {}
    notes = []
    if data_set.source == catalogue.USER_SOURCE:
        notes.append(f"Its layout is {data_set.layout.name}.")
    if undeclared and catalogue.DETECTION in data_set.roles:
        notes.append(f"--set det_data={name} picks it.")
    if any(isinstance(content, Videos) and not content.has_labels for content in contents.values()):
        notes.append(_NO_LABELS)
    return "found", " ".join(notes), {part: _brightest_footage(content) for part, content in contents.items()}


def check(run: Run) -> dict[str, Any]:
    """Return the status and size of every data set under "sets", and the look-alike scenes under "overlaps"."""
    if run.data_root is None and not set_folders(run):
        raise InputError("Name a data folder with --data or BENCH_DATA, or list sets in bench.toml.")
    if not holds_a_set(run):  # which a run refuses, while here every set is reported as missing
        run = replace(run, data_root=None, _found={})
    sources = {name: data_set.source for name, data_set in catalogue.all_data_sets().items()}
    sources |= dict.fromkeys([*run.config.sets, *undeclared_folders(run)], catalogue.USER_SOURCE)
    reports = []
    all_parts: Parts = {}
    for name, source in sources.items():
        status, note, parts = _check_set(run, name)
        counts = {
            part: {"scenes": len(scenes), "frames": sum(footage.length for footage in scenes)}
            for part, scenes in parts.items()
        }
        reports.append({"name": name, "status": status, "parts": counts, "note": note, "source": source})
        all_parts |= parts
    return {"sets": reports, "overlaps": overlaps(all_parts)}
