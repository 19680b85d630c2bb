"""Finding the output that belongs to each reference image, video or folder of frames."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench.media.finding import footage_under, is_one_scene
from bench.media.footage import Footage
from bench.scoring import joining
from darkbench_adapters.errors import InputError

Scene = tuple[Footage, Footage]  # reference, output

_PAIRING_NOTES = {
    "affix": "Names were paired without their common prefix, suffix and zero padding, such as {}.",
    "order": "The two sides share no frame names, so frames were paired in order, such as {}.",
}


class Paired(NamedTuple):
    """Scenes whose frames correspond, and an example of each rule other than equal names that paired them."""

    scenes: list[Scene]
    examples: dict[str, str]  # by `joining.Pairing.rule`
    flat_folder: Scene | None = None  # where the scenes are one folder's images: all of them, which may be a video

    def sequences(self) -> list[Scene]:
        """Return the videos and folders that have several frames."""
        return [scene for scene in ([self.flat_folder] if self.flat_folder else self.scenes) if scene[0].length > 1]


def _require_equal_lengths(reference: Footage, output: Footage) -> None:
    if reference.length != output.length:
        longer, shorter = sorted((reference, output), key=lambda side: -side.length)
        place = longer.files[0] if longer.is_video else longer.files[0].parent
        raise InputError(
            f"{place} has {longer.length} frames and the other side {shorter.length}: "
            f"its frames {shorter.length} to {longer.length - 1} are unmatched."
        )


def _pair_frames(reference: Footage, output: Footage, examples: dict[str, str]) -> Scene:
    """Return the scene with the output's frames in the reference's order. Add the rule used to `examples`."""
    if not (reference.is_video or output.is_video):
        reference_names = [file.name for file in reference.files]
        output_names = [file.name for file in output.files]
        folders = reference.files[0].parent, output.files[0].parent
        pairing = joining.pair(reference_names, output_names, folders, "frames", ordered=True)
        if pairing.rule == "order" and reference.name == "." and not is_one_scene(reference.files):
            # The number of an unrelated still is its name, not its place in a sequence.
            pairing = joining.pair(reference_names, output_names, folders, "images")
        examples.setdefault(pairing.rule, f"{reference_names[0]} with {output_names[pairing.places[0]]}")
        return reference, replace(output, files=tuple(output.files[place] for place in pairing.places))
    _require_equal_lengths(reference, output)
    if reference.is_video != output.is_video:
        video = reference if reference.is_video else output
        frames = output if reference.is_video else reference
        examples.setdefault("order", f"the first frame of {video.files[0].name} with {frames.files[0].name}")
    return reference, output


def _as_stills(folder: Footage) -> list[Footage]:
    """Return each image of a folder as a scene by itself."""
    return [Footage(file.name, (file,)) for file in folder.files]


def paired(reference: Path, output: Path) -> Paired:
    """Pair two images, videos or folders by name. Subfolders and videos are scenes; in a flat folder each image is."""
    references = footage_under(reference)
    outputs = footage_under(output)
    examples: dict[str, str] = {}
    first_reference = references[0]
    first_output = outputs[0]
    if reference.is_file() and output.is_file() and not (first_reference.is_video or first_output.is_video):
        return Paired([(first_reference, first_output)], examples)
    has_no_name = reference.is_file() or output.is_file() or "." in (first_reference.name, first_output.name)
    if len(references) == len(outputs) == 1 and has_no_name:
        first_reference, first_output = _pair_frames(first_reference, first_output, examples)
        if first_reference.name != "." or first_reference.is_video or first_output.is_video:
            return Paired([(first_reference, first_output)], examples)
        scenes = list(zip(_as_stills(first_reference), _as_stills(first_output), strict=True))
        for scene in scenes:  # any of these files may be a stack
            _require_equal_lengths(*scene)
        return Paired(scenes, examples, (first_reference, first_output))
    reference_names = [footage.name for footage in references]
    output_names = [footage.name for footage in outputs]
    pairing = joining.pair(reference_names, output_names, (reference, output), "videos and folders")
    examples[pairing.rule] = f"{first_reference.name} with {outputs[pairing.places[0]].name}"
    scenes = [
        _pair_frames(footage, outputs[place], examples)
        for footage, place in zip(references, pairing.places, strict=True)
    ]
    return Paired(scenes, examples)


def _with_white_level(scene: Scene, white_level: int | None) -> Scene:
    reference, output = scene
    return replace(reference, white_level=white_level), replace(output, white_level=white_level)


def paired_outputs(reference: Path, outputs: Sequence[Path], white_level: int | None) -> tuple[list[Paired], list[str]]:
    """Pair each output with the reference, so that all have the same scenes. Also return notes on how they paired."""
    pairings: list[Paired] = []
    notes = []
    for output in outputs:
        scenes, examples, flat_folder = paired(reference, output)
        if pairings and len(scenes) != len(pairings[0].scenes):
            raise InputError(f"{output} and {outputs[0]} must both be videos or both be folders.")
        if white_level is not None:
            scenes = [_with_white_level(scene, white_level) for scene in scenes]
            flat_folder = flat_folder and _with_white_level(flat_folder, white_level)
        place = f"In {output}: " if pairings else ""
        notes += [place + _PAIRING_NOTES[rule].format(examples[rule]) for rule in examples if rule in _PAIRING_NOTES]
        pairings.append(Paired(scenes, examples, flat_folder))
    return pairings, notes
