"""Finding the footage in a folder, and telling a video's frames from unrelated stills."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from bench.media import video
from bench.media.footage import Footage
from bench.media.images import images_in, read_image
from bench.runtime.files import walk
from darkbench_adapters.errors import InputError
from darkbench_adapters.protocols import Frame

_COMPARED_PAIRS = 5  # of neighbouring images, spread over a folder


def footage_under(root: Path) -> list[Footage]:
    """Return each video file, each stack of frames and each folder's stills, named by their path below `root`."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder.")
    if root.is_file():
        return [Footage(root.name, (root,))]
    found = []
    for folder in walk(root):
        pictures = images_in(folder)
        stacks = dict.fromkeys(file for file in pictures if Footage(file.name, (file,)).is_stack)
        if stills := tuple(file for file in pictures if file not in stacks):
            found.append(Footage(folder.relative_to(root).as_posix(), stills))
        for file in (*stacks, *images_in(folder, video.SUFFIXES)):
            found.append(Footage(file.relative_to(root).as_posix(), (file,)))
    if not found:
        raise InputError(f"{root}: it holds no images or videos.")
    return found


def scenes_under(root: Path) -> list[Footage]:
    """Return the footage as `footage_under` does, but with each of a folder's unrelated stills by itself."""
    scenes = []
    for footage in footage_under(root):
        if footage.is_video or is_one_scene(footage.files):
            scenes.append(footage)
        else:
            scenes += [Footage((Path(footage.name) / file.name).as_posix(), (file,)) for file in footage.files]
    return scenes


def is_one_scene(files: Sequence[Path], least_correlation: float = 0.8) -> bool:
    """Return whether images are a video's frames: neighbours have one size, and most look alike."""
    if len(files) < 2:
        return True
    alike = []
    for index in np.unique(np.linspace(0, len(files) - 2, _COMPARED_PAIRS).astype(int)):
        first = read_image(files[index])
        second = read_image(files[index + 1])
        if first.shape != second.shape:
            return False
        small_first = thumbnail(first)
        small_second = thumbnail(second)
        are_blank = not small_first.any() and not small_second.any()
        alike.append(are_blank or float(small_first @ small_second) >= least_correlation)
    return 2 * sum(alike) >= len(alike)


def thumbnail(frame: Frame) -> NDArray[np.float32]:
    """Return a unit vector whose dot product with another is the correlation of the two frames at 16x16."""
    small = cv2.resize(frame.mean(2, np.float32), (16, 16), interpolation=cv2.INTER_AREA).ravel()
    centred = small - small.mean()
    return np.asarray(centred / max(float(np.linalg.norm(centred)), 1e-6), np.float32)
