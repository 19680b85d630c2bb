"""Deciding once, for each file of a tree, whether it is a picture, a label or something else."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from bench.media import images
from bench.media.footage import Footage
from bench.runtime.files import entries, first_few, walk
from bench.runtime.threads import in_parallel
from bench.synthesis.trees.annotations import Mention, mentions_in
from bench.synthesis.trees.content import Header, Look, look_of, look_of_file, read_header
from bench.synthesis.trees.formats import Format, format_of
from bench.synthesis.trees.layout import FileIndex, Hint, Partners, hint_of, series_of, split_reference
from darkbench_adapters.errors import InputError


class Kind(StrEnum):
    """What a file is. The values are the keys of the count that ends a run."""

    PICTURE = "pictures"
    VIDEO = "videos"  # or a stack of frames in one image file
    MASK = "masks"  # any label that is an image
    LABEL = "labels"
    OTHER = "other"
    LEFT_OUT = "left_out"


class Patterns(NamedTuple):
    """The user's patterns, which settle what the files that they match are."""

    pictures: Sequence[str] = ()
    labels: Sequence[str] = ()
    skip: Sequence[str] = ()


class Doubt(NamedTuple):
    """Why a file cannot be classed, and what would settle it."""

    reason: str
    remedy: str = "Pass --labels {} to copy such files unchanged, or --pictures {} to darken them."


@dataclass
class Tree:
    """A classed input folder. Every path but `root` is relative to it, and files are in natural order."""

    root: Path
    folders: list[Path] = field(default_factory=list)
    named_labels: set[Path] = field(default_factory=set)  # by the user
    hidden: int = 0  # files and folders, which are left out
    kinds: dict[Path, Kind] = field(default_factory=dict)
    formats: dict[Path, Format] = field(default_factory=dict)
    headers: dict[Path, Header] = field(default_factory=dict)
    mentions: dict[Path, list[tuple[Path, Mention]]] = field(default_factory=dict)  # of a picture, with their files
    masks: dict[Path, list[Path]] = field(default_factory=dict)  # of a picture

    def files(self, *kinds: Kind) -> list[Path]:
        """Return the files of these kinds."""
        return [file for file, kind in self.kinds.items() if kind in kinds]

    def counts(self) -> dict[str, int]:
        """Return the number of files of each kind."""
        counted = Counter(self.kinds.values())
        counted[Kind.LEFT_OUT] += self.hidden
        return {kind.value: counted[kind] for kind in Kind}


_THUMBNAIL_STORES = ("thumbs.db", "ehthumbs.db")
_LABEL_HINTS = (Hint.LABEL, Hint.MEASUREMENT)
_MAPS = (Look.GREY_MAP, Look.COLOUR_MAP, Look.FEW_VALUES)
_WITH_PIXELS = (Format.IMAGE, Format.VIDEO, Format.PIXEL_ARRAY)
_COPY_OR_SKIP = "pass --skip {} to leave such files out, or --labels {} to copy them unchanged."
_UNREADABLE = {
    Format.UNDECODABLE: Doubt("its picture format cannot be decoded", f"Convert it to PNG, or {_COPY_OR_SKIP}"),
    Format.MISNAMED_VIDEO: Doubt("it is a video without a video's suffix", f"Rename it, or {_COPY_OR_SKIP}"),
    Format.PICTURE_SHAPED_ARRAY: Doubt("its array may hold pictures", f"Save them as PNG, or {_COPY_OR_SKIP}"),
    Format.HOLDS_PICTURES: Doubt("it holds pictures, which would stay bright", f"Unpack it, or {_COPY_OR_SKIP}"),
    Format.SEALED: Doubt("it may hold pictures, which would stay bright", f"Unpack it, or {_COPY_OR_SKIP}"),
}


def classify(root: Path, user_patterns: Patterns) -> Tree:
    """Class every file under `root`, or raise InputError with those that cannot be classed."""
    tree = Tree(root)
    files = _list_files(tree)
    user_kinds = _thermal_frames(tree, files) | _apply_patterns(root, files, user_patterns)
    verdicts = _verdicts_without_pixels(tree, files, user_kinds)

    undecided = [file for file in tree.formats if file not in verdicts]
    tree.headers = {file: read_header(root / file) for file in undecided if tree.formats[file] is Format.IMAGE}
    texts = [file for file, file_format in tree.formats.items() if file_format is Format.TEXT]
    mentions = [(file, mention) for file in texts for mention in mentions_in(root / file)]
    listed = _listed_pictures(undecided, mentions)
    is_plain_series = len(set(map(series_of, undecided))) == 1 and undecided[0].parent == Path()
    for file in undecided:
        if file in user_kinds or is_plain_series:
            verdicts[file] = Kind.PICTURE
    verdicts |= _verdicts_from_pixels(tree, undecided, verdicts, listed)

    doubts = {}
    for file in files:
        verdict = verdicts[file]
        if isinstance(verdict, Doubt):
            doubts[file] = verdict
        else:
            tree.kinds[file] = verdict
    _refuse_doubts(root, doubts)
    for file in tree.files(Kind.PICTURE):
        is_stack = file in tree.headers and tree.headers[file].has_many_frames
        if is_stack and file.suffix.lower() not in images.SUFFIXES:
            raise InputError(f"{root / file}: it holds several frames, but has no image's suffix. Rename it.")
        if is_stack or tree.formats[file] is Format.VIDEO:
            tree.kinds[file] = Kind.VIDEO
    if not tree.files(Kind.PICTURE, Kind.VIDEO):
        if masks := tree.files(Kind.MASK):
            raise InputError(f"{root}: it holds only masks, such as {masks[0]}. To darken them, pass --pictures '*'.")
        raise InputError(f"{root}: it holds no images or videos.")
    _attach_labels(tree, mentions)
    return tree


def _list_files(tree: Tree) -> list[Path]:
    """Return the tree's visible files, and note its folders and how much is hidden."""
    files = []
    for folder in walk(tree.root):
        relative = folder.relative_to(tree.root)
        visible = entries(folder)
        tree.folders.append(relative)
        tree.hidden += len(os.listdir(folder)) - len(visible)  # noqa: PTH208
        files += [relative / path.name for path in visible if not path.is_dir()]
    return files


def _thermal_frames(tree: Tree, files: Sequence[Path]) -> dict[Path, Kind]:
    """Return the files of each folder `ir` beside a folder `vi`, as in MSRS. Night does not darken them."""
    colour_homes = {folder.parent for folder in tree.folders if folder.name.lower() == "vi"}
    thermal = {folder for folder in tree.folders if folder.name.lower() == "ir" and folder.parent in colour_homes}
    return {file: Kind.LABEL for file in files if file.parent in thermal} if thermal else {}


def _matches(file: Path, pattern: str) -> bool:
    """Return whether a pattern fits the file or a folder above it, by its path or by its name."""
    return any(
        fnmatchcase(path.as_posix(), pattern) or fnmatchcase(path.name, pattern) for path in (file, *file.parents[:-1])
    )


def _apply_patterns(root: Path, files: Sequence[Path], user_patterns: Patterns) -> dict[Path, Kind]:
    """Return the kinds that the user has chosen. --skip wins over --labels, and that over --pictures."""
    user_kinds: dict[Path, Kind] = {}
    for option, kind, patterns in (
        ("--pictures", Kind.PICTURE, user_patterns.pictures),
        ("--labels", Kind.LABEL, user_patterns.labels),
        ("--skip", Kind.LEFT_OUT, user_patterns.skip),
    ):
        for pattern in patterns:
            relative_pattern = pattern.removeprefix("./").rstrip("/")
            matched = [file for file in files if _matches(file, relative_pattern)]
            if not matched:
                raise InputError(f"{option} {pattern!r} matches no file. Give a name, or a path relative to {root}.")
            user_kinds |= dict.fromkeys(matched, kind)
    return user_kinds


def _verdicts_without_pixels(
    tree: Tree, files: Sequence[Path], user_kinds: dict[Path, Kind]
) -> dict[Path, Kind | Doubt]:
    """Note each file's format in the tree, and class the files that their format or the user's choice settles."""
    verdicts: dict[Path, Kind | Doubt] = {}
    for file in files:
        if user_kinds.get(file) is Kind.LEFT_OUT or file.name.lower() in _THUMBNAIL_STORES:
            verdicts[file] = Kind.LEFT_OUT
        elif not (tree.root / file).is_file():
            verdicts[file] = Doubt("it is a broken link or no ordinary file", "Mend it, or pass --skip {}.")
        else:
            tree.formats[file] = format_of(tree.root / file)

    image_stems = {file.with_suffix("") for file, file_format in tree.formats.items() if file_format is Format.IMAGE}
    for file, file_format in tree.formats.items():
        if user_kinds.get(file) is Kind.LABEL:
            tree.named_labels.add(file)
            verdicts[file] = Kind.MASK if file_format in _WITH_PIXELS else Kind.LABEL
        elif file.suffix == ".cache" or (file_format is Format.PIXEL_ARRAY and file.with_suffix("") in image_stems):
            verdicts[file] = Kind.LEFT_OUT  # YOLO's caches of the bright set's paths and pixels
        elif file_format not in _WITH_PIXELS:
            verdicts[file] = _verdict_from_format(file, file_format)
    return verdicts


def _verdict_from_format(file: Path, file_format: Format) -> Kind | Doubt:
    """Class a file whose pixels, if it has any, cannot be read."""
    hint = hint_of(file)
    if file_format not in _UNREADABLE:
        return Kind.LABEL if hint in _LABEL_HINTS else Kind.OTHER
    if hint is Hint.MEASUREMENT and file.suffix.lower() in (".exr", ".pfm", ".npy", ".npz", ".h5", ".hdf5", ".raw"):
        return Kind.MASK
    return _UNREADABLE[file_format]


def _listed_pictures(candidates: Sequence[Path], mentions: Sequence[tuple[Path, Mention]]) -> set[Path]:
    """Return the images that an annotation lists as pictures, by a name that no other file fits."""
    names = {mention.name for _, mention in mentions if mention.name is not None}
    index = FileIndex(candidates if names else ())
    fitting = (index.ending_with(index.longest_ending(split_reference(name))) for name in names)
    return {files[0] for files in fitting if len(files) == 1}


def _look(tree: Tree, file: Path) -> Look:
    """Return how a file looks. It is decoded only if its name or its header leaves room for doubt."""
    is_named_as_label = hint_of(file) in _LABEL_HINTS
    if tree.formats[file] is Format.IMAGE:
        if tree.headers[file].is_surely_photograph and not is_named_as_label:
            return Look.PHOTOGRAPH
        return look_of_file(tree.root / file)
    if tree.formats[file] is Format.VIDEO and not is_named_as_label:
        return Look.PHOTOGRAPH
    return look_of(next(Footage(file.name, (tree.root / file,)).frames()))


def _verdict_on_named_label(hint: Hint, look: Look, is_deep: bool) -> Kind | Doubt:
    """Class an image whose name or folder suggests a label."""
    if look in _MAPS:
        return Kind.MASK
    if hint is Hint.MEASUREMENT:
        if is_deep or look is not Look.PHOTOGRAPH:
            return Kind.MASK
        return Doubt("it is named like depth or flow, but has a photograph's colours")
    if look is Look.PHOTOGRAPH:
        return Kind.PICTURE
    return Doubt("it is named like a label, but its tones could be a photograph's")


def _verdicts_from_pixels(
    tree: Tree, candidates: Sequence[Path], settled: dict[Path, Kind | Doubt], listed: set[Path]
) -> dict[Path, Kind | Doubt]:
    """Class the images and videos that are not settled yet, from their pixels, their names and their neighbours."""
    files = [file for file in candidates if file not in settled]
    verdicts: dict[Path, Kind | Doubt] = {}
    unclear: dict[Path, Look] = {}
    for file, look in zip(files, in_parallel(lambda file: _look(tree, file), files), strict=True):
        hint = hint_of(file)
        is_deep = file in tree.headers and tree.headers[file].is_deep
        if file in listed and not (hint in _LABEL_HINTS and look is Look.GREY_MAP):
            verdicts[file] = Kind.PICTURE
        elif hint in _LABEL_HINTS:
            verdicts[file] = _verdict_on_named_label(hint, look, is_deep)
        elif look in _MAPS or (is_deep and look is not Look.PHOTOGRAPH):
            unclear[file] = look
        else:
            verdicts[file] = Kind.PICTURE
    if not unclear:
        return verdicts

    pictures = [file for file in candidates if settled.get(file, verdicts.get(file)) is Kind.PICTURE]
    partners = Partners(pictures)
    pictures_in_series = Counter(map(series_of, pictures))
    unclear_in_series = Counter(map(series_of, unclear))
    for file, look in unclear.items():
        has_namesake = partners.has_namesake(file)
        is_beside_picture = any(
            picture.parent == file.parent and series_of(picture) != series_of(file)
            for picture in partners.of(file, allow_tag=True)
        )
        is_in_picture_series = pictures_in_series[series_of(file)] >= unclear_in_series[series_of(file)]
        is_in_picture_folder = hint_of(file) is Hint.PICTURE
        if (is_in_picture_series or is_in_picture_folder) and not is_beside_picture:
            if look is Look.GREY_MAP and has_namesake and not is_in_picture_series:
                verdicts[file] = Doubt("it lies in a folder of pictures, but looks like another picture's mask")
            else:
                verdicts[file] = Kind.PICTURE  # such as a black frame, or a rendered one
        elif look is Look.GREY_MAP and has_namesake:
            verdicts[file] = Kind.MASK
        elif look not in _MAPS:
            doubt = Doubt("it is 16-bit grey and named after a picture, so it could be depth")
            verdicts[file] = doubt if has_namesake else Kind.PICTURE
        elif look is Look.COLOUR_MAP and not pictures and len(unclear_in_series) == 1:
            verdicts[file] = Kind.PICTURE  # there is nothing else that it could be the mask of
        else:
            verdicts[file] = Doubt("it is flat like a mask, but nothing in its name or folder says so")
    return verdicts


def _refuse_doubts(root: Path, doubts: dict[Path, Doubt]) -> None:
    """Raise InputError with one line for each reason for doubt, if there is any."""
    files_by_doubt = defaultdict(list)
    for file, doubt in doubts.items():
        files_by_doubt[doubt].append(file)
    lines = []
    for doubt, files in files_by_doubt.items():
        pattern = repr(files[0].as_posix())
        lines.append(f"  {first_few(files, 4)}: {doubt.reason}. {doubt.remedy.replace('{}', pattern)}")
    if lines:
        raise InputError(
            f"{root}: {len(doubts):,} of its files cannot be classed, so nothing was written.\n"
            + "\n".join(lines)
            + "\nEach option takes files, folders, or patterns with *."
        )


def _attach_labels(tree: Tree, mentions: Sequence[tuple[Path, Mention]]) -> None:
    """Note each picture's masks and annotations."""
    masks = tree.files(Kind.MASK)
    if not masks and not mentions:
        return
    partners = Partners(tree.files(Kind.PICTURE))
    index = FileIndex(tree.files(Kind.PICTURE))
    for mask in masks:
        for picture in partners.of(mask, allow_tag=True):
            tree.masks.setdefault(picture, []).append(mask)
    for source, mention in mentions:
        pictures = partners.of(source) if mention.name is None else index.find(mention.name, source)
        for picture in pictures:
            tree.mentions.setdefault(picture, []).append((source, mention))
        if pictures or mention.name is not None:
            tree.kinds[source] = Kind.LABEL
