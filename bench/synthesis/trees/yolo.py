"""Pointing a YOLO `data.yaml` at the dark set. The file is only parsed: nothing in it is constructed or run."""

import json
import os
from pathlib import Path

import yaml

from darkbench_adapters.errors import InputError

_SPLITS = ("train", "val", "validation", "test", "minival")


def _scalars(node: yaml.Node | None) -> list[yaml.ScalarNode]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return [item for item in nodes if isinstance(item, yaml.ScalarNode) and item.tag.endswith(":str") and item.value]


def _stays_inside(folder: Path, path: str) -> bool:
    """Return whether a path from one of the input's folders never leaves the input, and so holds in a copy."""
    joined = os.path.normpath(folder / path)
    return not Path(joined).is_absolute() and Path(joined).parts[:1] != ("..",)


def with_dark_folders(text: str, file: Path, root: Path, output: Path) -> str:
    """Return the text of `root / file` with `path` and the splits leading into `output`. Other YAML is unchanged."""
    try:
        document = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError, RecursionError:
        return text  # no trainer can read it either
    if not isinstance(document, yaml.MappingNode):
        return text
    settings = {key.value: value for key, value in document.value if isinstance(key, yaml.ScalarNode)}
    splits = [node for name in _SPLITS for node in _scalars(settings.get(name))]
    if not splits or not {"names", "nc"} & settings.keys():
        return text

    root = root.resolve()
    yaml_folder = root / file.parent
    base = yaml_folder
    dark_paths: dict[yaml.ScalarNode, Path] = {}
    for node in _scalars(settings.get("path")):
        # A relative `path` may start from a folder in the trainer's settings, and then still means this set.
        stated = Path(node.value).expanduser()
        guesses = [(yaml_folder / stated).resolve(), (root.parent / stated).resolve(), yaml_folder, root]
        folders_with_splits = [guess for guess in guesses if any((guess / split.value).exists() for split in splits)]
        folders_with_splits.sort(key=lambda guess: not guess.is_relative_to(root))
        base = folders_with_splits[0] if folders_with_splits else yaml_folder
        if not (_stays_inside(file.parent, node.value) and base == (yaml_folder / node.value).resolve()):
            dark_paths[node] = base.relative_to(root) if base.is_relative_to(root) else Path()
    for node in splits:
        if base.is_relative_to(root) and _stays_inside(base.relative_to(root), node.value):
            continue
        split_path = (base / node.value).resolve()
        if split_path.is_relative_to(root):
            dark_paths[node] = split_path.relative_to(root)
        elif split_path.exists():
            raise InputError(
                f"{root / file}: its split {node.value} lies outside the input and would stay bright. "
                f"Darken a folder that holds it, or pass --skip {str(file)!r}."
            )

    for node in sorted(dark_paths, key=lambda node: -node.start_mark.index):
        quoted = json.dumps(str(output.resolve() / dark_paths[node]), ensure_ascii=False)
        text = text[: node.start_mark.index] + quoted + text[node.end_mark.index :]
    return text
