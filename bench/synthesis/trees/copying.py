"""Copying everything of a tree that is not darkened."""

import shutil
from pathlib import Path

from bench.synthesis.trees.classify import Kind, Tree
from bench.synthesis.trees.formats import Format, read_text
from bench.synthesis.trees.lists import Relinker
from bench.synthesis.trees.yolo import with_dark_folders


def copy_labels_and_others(tree: Tree, targets: dict[Path, Path], draft: Path, output: Path) -> int:
    """Fill `draft`, which will become `output`, and return how many files were edited to name the dark copies."""
    for folder in tree.folders:
        (draft / folder).mkdir(parents=True, exist_ok=True)
    relinker = Relinker(tree, targets, output)
    edited = 0
    for file in tree.files(Kind.MASK, Kind.LABEL, Kind.OTHER):
        if tree.formats[file] is not Format.TEXT:
            shutil.copyfile(tree.root / file, draft / targets[file])
            continue
        original, encoding = read_text(tree.root / file)
        text = original
        if file.suffix.lower() in (".yaml", ".yml"):
            text = with_dark_folders(text, file, tree.root, output)
        text = relinker.relinked(file, text)
        (draft / targets[file]).write_bytes(text.encode(encoding, "surrogateescape"))
        if text != original:
            edited += 1
    return edited
