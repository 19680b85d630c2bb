"""The name of each file's copy in the dark set."""

from pathlib import Path

from bench.media import images, video
from bench.synthesis.trees.classify import Kind, Tree
from bench.synthesis.trees.layout import FileIndex, Partners
from darkbench_adapters.errors import InputError

# Where `a.png` is taken, `a.jpg` gets another lossless format and keeps its stem, by which labels find it.
_LOSSLESS_SUFFIXES = (".png", ".tif", ".bmp", ".tiff", ".ppm")


def _names_for(file: Path, kind: Kind) -> list[str]:
    """Return the names that a picture's or a video's dark copy may have, best first."""
    suffix = file.suffix.lower()
    if kind is Kind.VIDEO:
        if suffix in video.WRITABLE or suffix in (".tif", ".tiff"):
            return [file.name]
        return [file.name + container for container in (".mkv", ".avi", ".mp4")]
    if suffix not in images.SUFFIXES and suffix != ".npy":
        return [file.name]  # whatever read this file did not go by its suffix
    return [file.stem + lossless for lossless in _LOSSLESS_SUFFIXES]


def dark_names(tree: Tree) -> dict[Path, Path]:
    """Return the path of every kept file's copy, relative to the output."""
    footage = tree.files(Kind.PICTURE, Kind.VIDEO)
    copied = tree.files(Kind.MASK, Kind.LABEL, Kind.OTHER)
    choices = {file: _names_for(file, tree.kinds[file]) for file in footage}
    targets = {file: file for file in copied}
    targets |= {file: file for file in footage if choices[file][0] == file.name}
    taken = {*targets.values(), *tree.folders}

    def claim(file: Path, names: list[str]) -> None:
        target = next((path for path in map(file.with_name, names) if path not in taken), None)
        if target is None:
            raise InputError(f"{tree.root / file}: its dark copy would be {names[0]}, which is taken. Rename one.")
        targets[file] = target
        taken.add(target)

    # `a.PNG` comes before `a.jpg`, since the two spellings of PNG are one name on some file systems.
    for file in sorted(footage, key=lambda file: file.suffix.lower() != ".png"):
        if file not in targets:
            claim(file, choices[file])

    # Labels such as `a.jpg.txt` follow their picture.
    followers = [file for file in copied if Path(file.stem).suffix.lower() in images.SUFFIXES]
    if followers:
        partners = Partners(footage)
        index = FileIndex(footage)
        for file in followers:
            pictures = [picture for picture in partners.of(file) if picture.name.lower() == file.stem.lower()]
            pictures = pictures or index.ending_with((file.stem.lower(),))
            if pictures and targets[pictures[0]] != pictures[0]:
                claim(file, [targets[pictures[0]].name + file.suffix])
    return targets
