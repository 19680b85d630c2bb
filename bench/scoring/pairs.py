"""Finding the output that belongs to each reference image, video or folder of frames."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench.media.finding import footage_under, is_one_scene
from bench.media.footage import Footage
from bench.scoring import joining
from darkbench_adapters.errors import InputError

Scene = tuple[Footage, Footage]  # reference, output


class Paired(NamedTuple):
    """Scenes whose frames correspond, and an example of each rule other than equal names that paired them."""

    scenes: list[Scene]
    examples: dict[str, str]  # by `joining.Pairing.rule`


def _require_equal_lengths(reference: Footage, output: Footage) -> None:
    if reference.length != output.length:
        longer, shorter = sorted((reference, output), key=lambda side: -side.length)
        place = longer.files[0] if longer.is_video else longer.files[0].parent
        raise InputError(
            f"{place} has {longer.length} frames and the other side {shorter.length}: "
            f"its frames {shorter.length} to {longer.length - 1} are unmatched."
        )


def _pair_frames(reference: Footage, output: Footage, examples: dict[str, str]) -> Scene:
    """Put the output's frames in the order of the reference's."""
    if not (reference.is_video or output.is_video):
        names = [[file.name for file in side.files] for side in (reference, output)]
        folders = reference.files[0].parent, output.files[0].parent
        pairing = joining.pair(names[0], names[1], folders, "frames", ordered=True)
        if pairing.rule == "order" and reference.name == "." and not is_one_scene(reference.files):
            # The number of an unrelated still is its name, not its place in a sequence.
            pairing = joining.pair(names[0], names[1], folders, "images")
        examples.setdefault(pairing.rule, f"{names[0][0]} with {names[1][pairing.places[0]]}")
        return reference, replace(output, files=tuple(output.files[place] for place in pairing.places))
    _require_equal_lengths(reference, output)
    if reference.is_video != output.is_video:
        video, frames = (reference, output) if reference.is_video else (output, reference)
        examples.setdefault("order", f"the first frame of {video.files[0].name} with {frames.files[0].name}")
    return reference, output


def paired(reference: Path, output: Path) -> Paired:
    """Pair two images, videos or folders by name. Subfolders and videos are scenes; in a flat folder each image is."""
    references = footage_under(reference)
    outputs = footage_under(output)
    examples: dict[str, str] = {}
    first, second = references[0], outputs[0]
    if reference.is_file() and output.is_file() and not (first.is_video or second.is_video):
        return Paired([(first, second)], examples)
    has_no_name = reference.is_file() or output.is_file() or "." in (first.name, second.name)
    if len(references) == len(outputs) == 1 and has_no_name:
        first, second = _pair_frames(first, second, examples)
        if first.name != "." or first.is_video or second.is_video:
            return Paired([(first, second)], examples)
        stills = [[Footage(file.name, (file,)) for file in side.files] for side in (first, second)]
        scenes = list(zip(stills[0], stills[1], strict=True))
        for scene in scenes:  # any of these files may be a stack
            _require_equal_lengths(*scene)
        return Paired(scenes, examples)
    names = [[footage.name for footage in side] for side in (references, outputs)]
    pairing = joining.pair(names[0], names[1], (reference, output), "videos and folders")
    examples[pairing.rule] = f"{first.name} with {outputs[pairing.places[0]].name}"
    scenes = [
        _pair_frames(footage, outputs[place], examples)
        for footage, place in zip(references, pairing.places, strict=True)
    ]
    return Paired(scenes, examples)
