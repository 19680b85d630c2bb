"""Joining by name: results with the images or videos that they describe, and outputs with their references."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from bench.runtime.files import first_few
from darkbench_adapters.errors import InputError

# Only these are taken off a name, so that `scene.left.png` and `scene.right.png` stay apart.
_EXTENSIONS = re.compile(
    r"(?<=[^/])(\.(a?png|p?jpe?g|jpe|jf?if|jp[2fx]|j2[kc]|jxl|mpo|bmp|tiff?|webp|gif|avif|hei[cf]|p[bgpn]m|tga|qoi"
    r"|npy|exr|dng|arw|nef|cr[23]|mp4|m4v|mkv|mov|avi|webm|mpe?g|wmv|flv|m2?ts|ts|ogv|3gp|mxf|y4m))+$"
)
_SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?(?![a-z])")
_NUMBER = re.compile(r"[0-9]+")

type Parts = tuple[str, ...]  # a path's folders and file, or a name's characters and numbers


def _tidy(name: str) -> str:
    """Return the name in one Unicode form, with forward slashes and without `./`."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def _stem(name: str) -> str:
    """Return the tidied name without letter case or extensions."""
    return _EXTENSIONS.sub("", _tidy(name).casefold())


def _unpadded(name: str) -> str:
    """Return the name without leading zeros in its numbers."""
    return _NUMBER.sub(lambda number: number[0].lstrip("0") or "0", name)


def _differ_in_numbers_only(first: str, second: str) -> bool:
    return _unpadded(first) != _unpadded(second) and _NUMBER.sub("0", first) == _NUMBER.sub("0", second)


def _are_other_splits(first: str, second: str) -> bool:
    """Tell whether two folders are named for different splits, such as train and val."""
    first_split = _SPLIT.match(first)
    second_split = _SPLIT.match(second)
    return first_split is not None and second_split is not None and first_split[1] != second_split[1]


class _KnownNames:
    """Names indexed by every tail of their paths, so that a look-up does not depend on how many there are."""

    def __init__(self, known: Sequence[str]) -> None:
        self.known = known
        self.places: dict[Parts, list[int]] = defaultdict(list)
        for place, name in enumerate(known):
            self.places[tuple(_stem(name).split("/"))].append(place)
        self.by_tail: dict[Parts, list[Parts]] = defaultdict(list)
        for parts in self.places:
            for start in range(len(parts)):
                self.by_tail[parts[start:]].append(parts)
        self.nearest_folders = {parts[-2] for parts in self.places if len(parts) > 1}

    def fitting(self, name: str) -> list[int]:
        """Return the places of the known names that share the longest tail of this name's path."""
        parts = tuple(_stem(name).split("/"))
        tail = next((parts[start:] for start in range(len(parts)) if parts[start:] in self.by_tail), None)
        if tail is None:
            return []
        paths = [tail] if tail in self.places else self.by_tail[tail]
        if len(paths) > 1:
            return [place for path in paths for place in self.places[path]]
        if self._contradict(parts, paths[0], len(tail)):
            return []
        return self._closest(name, self.places[paths[0]])

    def _contradict(self, parts: Parts, known: Parts, shared: int) -> bool:
        """Tell whether the folders in which two paths part name different sequences or splits."""
        if shared in (len(parts), len(known)):
            return False
        folder = parts[-shared - 1]
        known_folder = known[-shared - 1]
        if shared == 1 and folder in self.nearest_folders:
            return True
        return _differ_in_numbers_only(folder, known_folder) or _are_other_splits(folder, known_folder)

    def _closest(self, name: str, places: list[int]) -> list[int]:
        """Choose among known names that differ only in letter case or extension."""
        if len(places) == 1:
            return places
        file = _tidy(name).rpartition("/")[2]
        known_files = {place: _tidy(self.known[place]).rpartition("/")[2] for place in places}
        for wanted in (file, file.rpartition(".")[0]):
            for spelling in (str, str.casefold):
                same = [place for place in places if spelling(known_files[place]) == spelling(wanted)]
                if same:
                    return same
        return places


def join(names: Sequence[str], known: Sequence[str], source: Path | str = "results", what: str = "files") -> list[int]:
    """Return each name's place among the known names. A name may be repeated.

    An exact match wins. Otherwise letter case, Unicode form, slashes, leading folders and extensions do not count.
    A name that fits none or two, or two names that fit one, raise an InputError that starts with `source`.
    """
    exact: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(known):
        exact[name].append(place)
    fits = {name: exact.get(name, []) for name in dict.fromkeys(names)}
    index = None if all(fits.values()) else _KnownNames(known)
    first_name_at: dict[int, str] = {}
    for name, places in fits.items():
        if index is not None and not places:
            places = index.fitting(name)
            fits[name] = places
        if len(places) > 1:
            raise InputError(
                f"{source}: {name} fits {len(places):,} of the ground truth's {what}: "
                f"{first_few(known[place] for place in places)}. Give each name with the folder that tells it apart."
            )
        if not places:
            continue
        other = first_name_at.setdefault(places[0], name)
        if _tidy(other).casefold() != _tidy(name).casefold():
            raise InputError(f"{source}: both {other} and {name} fit the ground truth's {known[places[0]]}.")
    if unknown_names := [name for name, places in fits.items() if not places]:
        raise InputError(
            f"{source}: these {what} are not among the ground truth's: {first_few(unknown_names)}. "
            f"It has {first_few(known, 2)}. Is it another split?"
        )
    place_of = {name: places[0] for name, places in fits.items()}
    return list(map(place_of.__getitem__, names))


class Pairing(NamedTuple):
    """How outputs pair with references."""

    places: list[int]  # of each reference's output
    rule: str  # "name", "affix" (after a common prefix, suffix or zero padding) or "order"


def _common_start(names: Sequence[Parts]) -> Parts:
    """Return the leading parts that all the names share."""
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))
    return tuple(column[0] for column in columns)


def _without_affixes(stems: Sequence[str], *, suffix_first: bool) -> tuple[str, list[str]]:
    """Return the prefix that all names share, and each name without it and their shared suffix. No number is cut."""
    names = [tuple(re.findall(r"[0-9]+|.", _unpadded(stem), re.DOTALL)) for stem in stems]
    prefix: Parts = ()
    for from_end in (suffix_first, not suffix_first):
        if from_end:
            length = len(_common_start([name[::-1] for name in names]))
            names = [name[: len(name) - length] for name in names]
        else:
            prefix = _common_start(names)
            names = [name[len(prefix) :] for name in names]
    return "".join(prefix), ["".join(name) for name in names]


def _pairing_keys(
    references: Sequence[str], outputs: Sequence[str]
) -> Iterator[tuple[str, Sequence[str], Sequence[str]]]:
    """Yield ever looser forms of both sides' names to pair by, each with its rule."""
    yield "name", references, outputs
    reference_stems = list(map(_stem, references))
    output_stems = list(map(_stem, outputs))
    yield "name", reference_stems, output_stems
    yield "affix", list(map(_unpadded, reference_stems)), list(map(_unpadded, output_stems))
    if len(references) == len(outputs) == 1:
        # All of a lone name is a common prefix, so only its numbers can speak against the pair.
        reference_numbers = set(_NUMBER.findall(_unpadded(reference_stems[0])))
        output_numbers = set(_NUMBER.findall(_unpadded(output_stems[0])))
        if reference_numbers <= output_numbers or output_numbers <= reference_numbers:
            yield "affix", [""], [""]
        return
    for suffix_first in (True, False):
        reference_prefix, reference_cores = _without_affixes(reference_stems, suffix_first=suffix_first)
        output_prefix, output_cores = _without_affixes(output_stems, suffix_first=suffix_first)
        if not _differ_in_numbers_only(reference_prefix, output_prefix):  # as do the frames of two videos
            yield "affix", reference_cores, output_cores


def _running_numbers(names: Sequence[str]) -> list[int] | None:
    """Return the names' numbers, if the names differ in nothing else and the numbers have no gap."""
    _, cores = _without_affixes(list(map(_stem, names)), suffix_first=True)
    if not all(map(_NUMBER.fullmatch, cores)):
        return None
    numbers = list(map(int, cores))
    return numbers if sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers))) else None


def _in_order(references: Sequence[str], outputs: Sequence[str]) -> list[int] | None:
    """Pair two runs of frame numbers in order, unless a number or a name that both sides have speaks against it."""
    first = _running_numbers(references)
    second = _running_numbers(outputs)
    if first is None or second is None or len(first) != len(second):
        return None
    counted_from_0_and_1 = {min(first), min(second)} == {0, 1}
    shares_a_name = not set(map(_stem, references)).isdisjoint(map(_stem, outputs))
    shares_a_number = not set(first).isdisjoint(second)
    if shares_a_name or (shares_a_number and not counted_from_0_and_1):
        return None
    place_of = {number: place for place, number in enumerate(second)}
    shift = min(second) - min(first)
    return [place_of[number + shift] for number in first]


def pair(
    references: Sequence[str], outputs: Sequence[str], roots: tuple[Path, Path], what: str, *, ordered: bool = False
) -> Pairing:
    """Pair each reference with one output by name, or raise an InputError that lists the names left over.

    Letter case, Unicode form, extensions, zero padding, and a prefix or suffix that all names of a side share do not
    count. With `ordered`, the sides may also be two runs of frame numbers that start at different numbers.
    """
    left_over: tuple[list[str], list[str]] | None = None
    for rule, reference_keys, output_keys in _pairing_keys(references, outputs):
        wanted = set(reference_keys)
        place_of = {key: place for place, key in enumerate(output_keys)}
        if wanted == place_of.keys() and len(wanted) == len(references) == len(outputs):
            return Pairing([place_of[key] for key in reference_keys], rule)
        unpaired = (
            [name for name, key in zip(references, reference_keys, strict=True) if key not in place_of],
            [name for name, key in zip(outputs, output_keys, strict=True) if key not in wanted],
        )
        if any(unpaired) and (left_over is None or sum(map(len, unpaired)) < sum(map(len, left_over))):
            left_over = unpaired
    places = _in_order(references, outputs) if ordered else None
    if places is not None:
        return Pairing(places, "order")
    for root, names in zip(roots, (references, outputs), strict=True):
        first_with_stem: dict[str, str] = {}
        for name in names:
            earlier = first_with_stem.setdefault(_stem(name), name)
            if earlier != name:
                raise InputError(f"{root / earlier} and {name} have the same name; keep one.")
    sides = zip(roots, left_over or (references, outputs), strict=True)
    listed = "; ".join(f"only in {root}: {first_few(names)}" for root, names in sides if names)
    raise InputError(
        f"The {what} do not pair up ({len(references)} against {len(outputs)}); {listed}. "
        "Give each output its reference's name; a prefix or suffix that all share may stay."
    )
