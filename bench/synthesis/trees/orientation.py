"""Whether a picture with an EXIF rotation is darkened upright or as stored, so that its labels still fit.

The dark copy has no EXIF tag, so every reader sees the pixels to which the labels refer.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from bench.data.readers.labelled_images import Header, lie_upright
from bench.media.footage import Footage
from bench.synthesis.trees.classify import Tree
from bench.synthesis.trees.content import read_header
from bench.synthesis.trees.formats import Format
from darkbench_adapters.errors import InputError

Exif = Literal["auto", "upright", "stored"]


def oriented_as_labelled(clip: Footage, tree: Tree | None, exif: Exif) -> Footage:
    """Return the clip, set to be read as `exif` says or as its labels need. One without labels is read upright."""
    if exif != "auto":
        return replace(clip, upright=exif == "upright")
    if tree is None:
        return clip
    needs = {_is_labelled_upright(tree, file.relative_to(tree.root)) for file in clip.files} - {None}
    if len(needs) > 1:
        raise InputError(
            f"{clip.files[0].parent}: some of its frames are labelled after their EXIF rotation, and some before. "
            "Pass --group stills, or choose with --exif."
        )
    return replace(clip, upright=False not in needs)


def _is_labelled_upright(tree: Tree, picture: Path) -> bool | None:
    """Return whether the picture's labels refer to its pixels after EXIF rotation, or None if nothing tells."""
    header = tree.headers.get(picture)
    if header is None or header.orientation == 1:
        return None
    upright_size = header.size[::-1] if header.orientation >= 5 else header.size

    stated = [(source, mention.size, mention.is_upright) for source, mention in tree.mentions.get(picture, ())]
    for source, mention in tree.mentions.get(picture, ()):
        # Where no size is stated, the boxes decide, as they do when darkbench reads the set.
        if mention.read_objects and (boxes := [entry.box for entry in mention.read_objects(tree.root / source)]):
            is_upright = bool(lie_upright(Header(header.size, header.orientation), boxes))
            stated.append((source, upright_size if is_upright else header.size, is_upright))
    for mask in tree.masks.get(picture, ()):
        if tree.formats[mask] is Format.IMAGE:
            mask_header = read_header(tree.root / mask)
            stated.append((mask, mask_header.size, mask_header.orientation == header.orientation))

    for_upright = []
    for_stored = []
    fits_either = False
    for source, size, is_upright in stated:
        if is_upright or size == upright_size != header.size:
            for_upright.append(source)
        elif size == header.size != upright_size:
            for_stored.append(source)
        elif size == header.size:
            fits_either = True  # half a turn, a flip or a square: such labels are taken to ignore EXIF
    if for_upright and for_stored:
        raise InputError(
            f"{tree.root / picture}: it has an EXIF rotation, and {for_upright[0]} labels it upright while "
            f"{for_stored[0]} labels it as stored. Leave one of them out with --skip, or choose with --exif."
        )
    return bool(for_upright) if for_upright or for_stored or fits_either else None
