"""Pointing lists and annotation files at the dark copies. Only paths are edited; every other byte is kept."""

import filecmp
import html
import json
import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from bench.synthesis.trees.classify import Kind, Tree
from bench.synthesis.trees.layout import FileIndex, split_reference
from darkbench_adapters.errors import InputError

Codec = tuple[Callable[[str], str], Callable[[str], str]]  # from a file's spelling of a path, and back

_LONGEST_PATH = 512
_BEFORE_PATH = re.compile(r"""[\s,;|=:"'<>()\[\]{}\ufeff]""")
_LABELME_PICTURE = re.compile(r'("imageData"\s*:\s*)"[^"]+"')
_LABELME_MASK = re.compile(r'"mask"\s*:\s*"$')
_BASE64_PICTURE = re.compile(r"(?:/9j\\?/|iVBORw0KGgo|UklGR|R0lGOD)[A-Za-z0-9+/\\\r\n]{100}")
_FRAME_SUFFIX = re.compile(r"^(\s*imExt\s*=\s*\.?)(\w+)", re.IGNORECASE | re.MULTILINE)


def _from_json(text: str) -> str:
    try:
        return str(json.loads(f'"{text}"')) if "\\" in text else text
    except ValueError:
        return text


_PLAIN: Codec = (str, str)
_JSON: Codec = (_from_json, lambda path: json.dumps(path)[1:-1])
_XML: Codec = (html.unescape, lambda path: html.escape(path, quote=False))
_CODECS = {".json": _JSON, ".jsonl": _JSON, ".ndjson": _JSON, ".odgt": _JSON, ".xml": _XML}


class Relinker:
    """Rewrites the paths in a tree's text files."""

    def __init__(self, tree: Tree, targets: dict[Path, Path], output: Path) -> None:
        self._tree = tree
        self._targets = targets
        self._output = output.resolve()
        self._real_root = tree.root.resolve()
        self._dark_name_of_ending: dict[tuple[str, ...], set[str]] = {}
        changed = {file for file, target in targets.items() if target != file}
        changed.update(tree.files(Kind.PICTURE, Kind.VIDEO))
        self._suffixes = {file.suffix.lower() for file in changed} - {""}
        # A number is no suffix to look for: label files are full of them.
        endings = "|".join(re.escape(suffix) for suffix in self._suffixes if not suffix[1:].isdigit()) or "(?!)"
        self._path_end = re.compile(rf"(?:{endings})(?!\.?\w|/)", re.IGNORECASE)
        roots = "|".join(re.escape(str(root)) for root in {self._real_root, tree.root.absolute()})
        self._root = re.compile(rf"""(?<![\w./-])(?:{roots})(?=[/"'<,;\t\r\n]|$)""")

    @cached_property
    def _index(self) -> FileIndex:
        return FileIndex(file for file in self._targets if file.suffix.lower() in self._suffixes)

    def relinked(self, listing: Path, text: str) -> str:
        """Return the text of the file `listing`, naming dark copies and without embedded bright pictures."""
        text = self._without_embedded_picture(listing, text)
        if listing.suffix.lower() == ".ini":
            text = _FRAME_SUFFIX.sub(self._dark_frame_suffix, text)
        decode, encode = _CODECS.get(listing.suffix.lower(), _PLAIN)

        def with_dark_root(between_paths: str) -> str:
            return self._root.sub(lambda _: encode(str(self._output)), between_paths)

        pieces = []
        done = 0
        for end in self._path_end.finditer(text):
            window_start = max(done, end.end() - _LONGEST_PATH)
            line_start = max(window_start, text.rfind("\n", window_start, end.start()) + 1)
            spelling = self._path_ending(listing, text[line_start : end.end()], decode)
            start = end.end() - len(spelling)
            reference = decode(spelling)
            dark = self._dark_path(listing, reference) if spelling else reference
            pieces += [with_dark_root(text[done:start]), spelling if dark == reference else encode(dark)]
            done = end.end()
        return "".join([*pieces, with_dark_root(text[done:])])

    def _dark_frame_suffix(self, setting: re.Match[str]) -> str:
        return setting[1] + "png" if f".{setting[2].lower()}" in self._suffixes else setting[0]

    def _without_embedded_picture(self, listing: Path, text: str) -> str:
        """Drop LabelMe's copy of a picture, for which LabelMe then reads the file. Refuse any other."""
        where = self._tree.root / listing
        if _LABELME_PICTURE.search(text):
            name = re.search(r'"imagePath"\s*:\s*"([^"]*)"', text)
            if not (name and self._index.longest_ending(split_reference(_from_json(name[1])))):
                raise InputError(f"{where}: its picture exists only inside it. Save that beside it, or use --skip.")
            text = _LABELME_PICTURE.sub(r"\1null", text)
        if listing not in self._tree.named_labels and any(
            start in text for start in ("/9j", "iVBORw0KGgo", "UklGR", "R0lGOD")
        ):
            for found in _BASE64_PICTURE.finditer(text):
                before = text[max(0, found.start() - 16) : found.start()]
                is_inside_other_data = before[-1:].isalnum() or before.endswith(("+", "/"))
                if not is_inside_other_data and not _LABELME_MASK.search(before):
                    raise InputError(
                        f"{where}: a picture is embedded in it, and would stay bright. Pass --skip {str(listing)!r} "
                        "to leave it out, or name it in --labels if it holds only masks."
                    )
        return text

    def _path_ending(self, listing: Path, line: str, decode: Callable[[str], str]) -> str:
        """Return the path of one of the tree's files with which a line ends, or "". Names may hold spaces."""
        starts = [0, *(separator.end() for separator in _BEFORE_PATH.finditer(line))]
        last_word = line[starts[-1] :]
        if last_word.startswith("//"):
            return ""  # an address, which names the original
        best = ""
        best_fit = (0, False, 0)
        for start in reversed(starts):
            reference = decode(line[start:])
            if ending := self._index.longest_ending(split_reference(reference)):
                is_absolute = reference.startswith("/") and os.path.isfile(reference)  # noqa: PTH113
                fit = (len(ending), is_absolute, len(ending[-1]))
                if fit > best_fit:
                    best = line[start:]
                    best_fit = fit
            if line[start - 1 : start] == '"':
                break
        if not best and last_word.startswith(("/", "../")) and listing.suffix.lower() == ".txt":
            outside = os.path.realpath(self._real_root / listing.parent / last_word)
            if os.path.isfile(outside) and not Path(outside).is_relative_to(self._real_root):  # noqa: PTH113
                raise self._outside(listing, last_word)
        return best

    def _dark_path(self, listing: Path, reference: str) -> str:
        """Return what a listed path becomes. One that leads into the input from outside becomes absolute."""
        parts = split_reference(reference)
        ending = self._index.longest_ending(parts)
        leading = parts[: -len(ending)]
        is_absolute = reference.startswith("/") and os.path.isfile(reference)  # noqa: PTH113
        if is_absolute or leading[-1:] == (self._real_root.name.lower(),):
            exact = Path(*reference.replace("\\", "/").split("/")[-len(ending) :])
            files = [exact] if exact in self._targets else self._index.find(reference, listing)
            if len(files) != 1:
                raise self._ambiguous(listing, reference)
            if is_absolute and not filecmp.cmp(reference, self._real_root / files[0]):
                raise self._outside(listing, reference)
            return str(self._output / self._targets[files[0]])

        if ending not in self._dark_name_of_ending:
            self._dark_name_of_ending[ending] = {self._targets[file].name for file in self._index.ending_with(ending)}
        names = self._dark_name_of_ending[ending]
        if len(names) > 1:
            names = {self._targets[file].name for file in self._index.find(reference, listing)}
        if len(names) != 1:
            raise self._ambiguous(listing, reference)
        folder_length = max(reference.rfind("/"), reference.rfind("\\")) + 1
        return reference[:folder_length] + next(iter(names))

    def _outside(self, listing: Path, reference: str) -> InputError:
        return InputError(
            f"{self._tree.root / listing}: it lists {reference}, which lies outside the input and would stay bright. "
            f"Darken a folder that holds both, or pass --skip {str(listing)!r}."
        )

    def _ambiguous(self, listing: Path, reference: str) -> InputError:
        return InputError(
            f"{self._tree.root / listing}: {reference!r} fits several files, whose dark copies differ. "
            "Add its folder to the name, or leave a file out with --skip."
        )
