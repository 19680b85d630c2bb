"""What a file's path says: whether it names a picture or a label, and which pictures a label belongs to.

Paths here are relative to the input folder.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

from bench.media import images


class Hint(Enum):
    """What a folder's or a file's name suggests."""

    NONE = auto()
    PICTURE = auto()
    LABEL = auto()
    MEASUREMENT = auto()  # a label of continuous values, such as depth


# In order of precedence within one name: `depth_images` holds depth, and `image_masks` holds masks.
_WORDS = {
    Hint.MEASUREMENT: re.compile(r"depth\w*|disp|disparit(y|ies)|flows?|normals|alphas?|mattes?|saliency|density"),
    Hint.LABEL: re.compile(
        r"\w*masks?|\w*labels?|label(ids|maps?)|lables?|lbls?|anns?|annn?os?|annots?|annotations?|(sem|pan)?segs?"
        r"|segm|segmaps?|segment(s|ations?)\w*|semantics?|panoptic|instances?|inst|trimaps?|pixelmaps?|scribbles?"
        r"|gts?|gt(fine|coarse)|groundtruths?|truths?|targets?"
    ),
    Hint.PICTURE: re.compile(r"\w*images?|imgs?|rgb|frames?|photos?|pictures?|leftimg"),
}
MOST_NAMESAKES = 16  # a name that fits more files than this says nothing about any of them


def words_in(name: str) -> list[str]:
    """Split a name into lower-case words, at punctuation, digits and capitals."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@lru_cache(4096)
def _hint_of_name(name: str) -> Hint:
    words = words_in(name)
    return next((hint for hint, pattern in _WORDS.items() if any(map(pattern.fullmatch, words))), Hint.NONE)


def hint_of(path: Path) -> Hint:
    """Return the hint of the nearest folder that gives one, unless the file's own name marks it as a label."""
    from_name = _hint_of_name(path.stem)
    if from_name in (Hint.LABEL, Hint.MEASUREMENT):
        return from_name
    # Masks are often named after their pictures, as in `masks/img_1.png`, so the folders come first.
    folder_hints = (_hint_of_name(folder) for folder in reversed(path.parts[:-1]))
    return next((hint for hint in folder_hints if hint is not Hint.NONE), Hint.NONE)


def series_of(path: Path) -> tuple[Path, str]:
    """Return a key that the files of one numbered series share."""
    return path.parent, re.sub(r"\d+", "#", path.name.lower())


def _place(path: Path) -> tuple[str, ...]:
    """Return the folders that a picture and its label share: `train` for `images/train` and `labels/train`."""
    return tuple(name.lower() for name in path.parts[:-1] if _hint_of_name(name) is Hint.NONE)


def _subject(path: Path) -> tuple[str, ...]:
    """Return the parts of a name that a picture and its label share: `x` for `x_mask.png` and `x.jpg.txt`."""
    parts = re.split(r"[-_. ]+", path.stem)
    return tuple(
        part.lower() for part in parts if _hint_of_name(part) is Hint.NONE and f".{part.lower()}" not in images.SUFFIXES
    )


class Partners:
    """Finds the pictures that a label file is named after."""

    def __init__(self, pictures: Iterable[Path]) -> None:
        self._by_place: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Path]] = defaultdict(list)
        self._by_subject: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for picture in pictures:
            subject = _subject(picture)
            self._by_place[_place(picture), subject].append(picture)
            self._by_subject[subject].append(picture)

    def of(self, label: Path, *, allow_tag: bool = False) -> list[Path]:
        """Return the label's pictures. With `allow_tag`, its name may end in one more word, as `x_road.png` does."""
        subject = _subject(label)
        subjects = [subject, subject[:-1]] if allow_tag and len(subject) > 1 else [subject]
        place = _place(label)
        in_same_place = [self._by_place.get((place, subject), []) for subject in subjects]
        anywhere = [self._by_subject.get(subject, []) for subject in subjects]
        return next((found for found in in_same_place + anywhere if 0 < len(found) <= MOST_NAMESAKES), [])

    def has_namesake(self, label: Path) -> bool:
        """Return whether any picture has the label's name, even if too many do to tell which is meant."""
        return _subject(label) in self._by_subject or bool(self.of(label, allow_tag=True))


def split_reference(reference: str) -> tuple[str, ...]:
    """Split a path as a list gives it into lower-case parts, whichever slashes it uses."""
    composed = unicodedata.normalize("NFC", reference)  # macOS stores é as two characters
    return tuple(part for part in composed.lower().replace("\\", "/").split("/") if part not in ("", ".", ".."))


class FileIndex:
    """Finds the files that a list names, whatever folder its paths start from."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for file in files:
            parts = split_reference(str(file))
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(file)

    def longest_ending(self, parts: tuple[str, ...]) -> tuple[str, ...]:
        """Return the longest ending of a split path with which some file's path ends, or ()."""
        return next((parts[start:] for start in range(len(parts)) if parts[start:] in self._by_ending), ())

    def ending_with(self, ending: tuple[str, ...]) -> list[Path]:
        """Return the files whose paths end with these parts."""
        return self._by_ending.get(ending, [])

    def find(self, reference: str, listing: Path) -> list[Path]:
        """Return the files that fit a name in `listing` best. Of namesakes, `val.json` means the one under `val`."""
        parts = split_reference(reference)
        found = self.ending_with(self.longest_ending(parts))
        if len(found) <= 1:
            return found
        nearby = self.ending_with(split_reference(str(listing.parent)) + parts)
        if beside := [file for file in nearby[:MOST_NAMESAKES] if file == listing.parent / reference]:
            return beside
        if len(found) > MOST_NAMESAKES:
            return []
        listing_words = set(re.split(r"[\W_]+", str(listing.with_suffix("")).lower()))

        def fit(file: Path) -> tuple[bool, int]:
            shared_words = listing_words.intersection(re.split(r"[\W_]+", str(file.parent).lower())) - {""}
            return reference.endswith(file.name), len(shared_words)

        best = max(map(fit, found))
        return [file for file in found if fit(file) == best]
