"""A folder tree that is listed once, and joining its images with their label files by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from bench.media import images
from bench.runtime.files import first_few, walk
from darkbench_adapters.errors import InputError

SPLITS = ("train", "val", "test")
_SPLIT_OF_WORD = {
    "train": "train",
    "training": "train",
    "test": "test",
    "val": "val",
    "valid": "val",
    "validation": "val",
}
_SUFFIXES = re.compile(rf"(?<=.)({'|'.join(map(re.escape, sorted({*images.SUFFIXES, '.txt', '.xml'})))})+$")
# Folders that hold one kind of file, and so do not say which sample a file belongs to.
_KINDS_OF_FILE = frozenset({"annotations", "jpegimages", "image", "images", "label", "labels"})


class Listing:
    """The visible files of a folder and of every folder below it. Folders come before those that they hold."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._names = {folder: _file_names(folder) for folder in walk(root)}

    @property
    def folders(self) -> list[Path]:
        """Return the root and every folder below it."""
        return list(self._names)

    def folders_named(self, *names: str) -> list[Path]:
        """Return the folders that have one of these lower-case names, in any letter case."""
        return [folder for folder in self._names if name_of(folder) in names]

    def files_named(self, *names: str) -> list[Path]:
        """Return the files that have one of these lower-case names, in any letter case."""
        return [folder / name for folder, listed in self._names.items() for name in listed if name.lower() in names]

    def files_in(self, folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
        """Yield those of one folder's own files that have one of the lower-case suffixes."""
        endings = tuple(suffixes)
        return (folder / name for name in self._names.get(folder, ()) if name.lower().endswith(endings))

    def files(self, suffixes: Collection[str]) -> list[Path]:
        """Return the files at any depth that have one of the lower-case suffixes."""
        return [file for folder in self._names for file in self.files_in(folder, suffixes)]


def _file_names(folder: Path) -> list[str]:
    with os.scandir(folder) as scan:
        return sorted(entry.name for entry in scan if not entry.name.startswith(".") and not entry.is_dir())


def name_of(folder: Path) -> str:
    """Return a folder's name in lower case, even where it was given as `.` or `..`."""
    return os.path.basename(os.path.abspath(folder)).lower()  # noqa: PTH100, PTH119


def split_of(path: Path) -> str | None:
    """Return the split that a path names last, if any."""
    words = re.findall(r"[a-z]+", path.as_posix().lower())
    return next((_SPLIT_OF_WORD[word] for word in reversed(words) if word in _SPLIT_OF_WORD), None)


def folded(name: str) -> str:
    """Return a name in lower case and in one Unicode form, since macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).lower()


def sample_key(name: str) -> str:
    """Return what the names of an image and of its label share: `a` for `A.JPG`, `a.txt` and `a.jpg.xml`."""
    return _SUFFIXES.sub("", folded(name))


def _place(folder: Path) -> tuple[str, ...]:
    """Return what the folders of an image and of its label share: `train` for `train/images` and `train/labels`."""
    return tuple(name for name in map(folded, folder.parts) if name not in _KINDS_OF_FILE)


class Namesakes:
    """Finds the file of a sample, such as the image of a label file, whatever its suffix and letter case."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_key: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._by_key[sample_key(file.name)].append(file)
        self._by_place: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
        for key, namesakes in self._by_key.items():
            if len(namesakes) > 1:
                for file in namesakes:
                    self._by_place[_place(file.parent), key].append(file)

    def find(self, name: str, source: Path) -> Path | None:
        """Return the file that the file `source` means by a name. Of several, that in its own split or sequence."""
        key = sample_key(name)
        fitting = self._by_key.get(key, [])
        if len(fitting) > 1:
            fitting = self._by_place.get((_place(source.parent), key), fitting)
        if len(fitting) > 1:
            raise InputError(f"{source}: {name} could mean {first_few(fitting)}. Keep one.")
        return fitting[0] if fitting else None

    def find_all(self, references: Iterable[tuple[str, Path]], root: Path, what: str) -> list[Path]:
        """Return the file of each name and source, or raise InputError with those that lack `what`."""
        found = [(name, self.find(name, source)) for name, source in references]
        missing = [name for name, file in found if file is None]
        if missing:
            raise InputError(f"{root}: found no {what} for {first_few(missing)}.")
        return [file for _, file in found if file]
