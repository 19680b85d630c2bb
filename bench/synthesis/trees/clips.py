"""Grouping a tree's pictures into clips, each of which gets one profile."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

from bench.media.finding import is_one_scene
from bench.media.footage import Footage
from bench.runtime.threads import in_parallel
from bench.synthesis.trees.classify import Kind, Tree
from bench.synthesis.trees.layout import series_of

Grouping = Literal["auto", "frames", "stills"]

# Evenly numbered files need to look less alike than others, so that fast motion does not split a video.
_LEAST_LIKENESS_OF_NUMBERED = 0.5


def _is_evenly_numbered(files: Sequence[Path]) -> bool:
    numbers = [re.findall(r"\d+", file.stem) for file in files]
    if not all(numbers):
        return False
    return len({int(after[-1]) - int(before[-1]) for before, after in pairwise(numbers)}) == 1


def _holds_frames(tree: Tree, folder: Path, files: Sequence[Path]) -> bool:
    """Return whether a folder's pictures are a video's frames: by their annotations, the layout, or their looks."""
    mentions = [mention for file in files for _, mention in tree.mentions.get(file, ())]
    if any(mention.is_frame for mention in mentions) or folder.parent / "seqinfo.ini" in tree.kinds:
        return True
    if mentions:
        return False
    if len(files) == 1:
        return True
    is_series = len({series_of(file.with_suffix("")) for file in files}) == 1
    has_one_size = len({tree.headers[file].size for file in files if file in tree.headers}) <= 1
    if not has_one_size:
        return False
    is_plain_input = folder == Path() and not tree.masks
    is_davis_video = "JPEGImages" in folder.parent.parts and not re.match("train|val|test", folder.name.lower())
    if is_series and (is_plain_input or is_davis_video):
        return True
    paths = [tree.root / file for file in files]
    if is_series and _is_evenly_numbered(files):
        return is_one_scene(paths, _LEAST_LIKENESS_OF_NUMBERED)
    return is_one_scene(paths)


def clips_of(tree: Tree, grouping: Grouping, earlier_names: Container[str] = ()) -> list[Footage]:
    """Return each video, each folder of frames and each unrelated still as a clip, named by its path.

    A folder stays grouped as it is among `earlier_names`, so that a saved profile file gives the same pixels again.
    """
    pictures: dict[Path, list[Path]] = defaultdict(list)
    videos: dict[Path, list[Path]] = defaultdict(list)
    for file in tree.files(Kind.PICTURE):
        pictures[file.parent].append(file)
    for file in tree.files(Kind.VIDEO):
        videos[file.parent].append(file)

    def clips_in(folder: Path) -> list[Footage]:
        name = folder.as_posix()
        files = pictures.get(folder, [])
        video_clips = [Footage(file.as_posix(), (tree.root / file,)) for file in videos.get(folder, ())]
        if not files:
            return video_clips
        if grouping != "auto":
            is_one_clip = grouping == "frames"
        elif name in earlier_names or f"{name}/{files[0].name}" in earlier_names:
            is_one_clip = name in earlier_names
        else:
            is_one_clip = _holds_frames(tree, folder, files)
        if is_one_clip:
            return [Footage(name, tuple(tree.root / file for file in files)), *video_clips]
        return [Footage(f"{name}/{file.name}", (tree.root / file,)) for file in files] + video_clips

    return [clip for clips in in_parallel(clips_in, tree.folders) for clip in clips]
